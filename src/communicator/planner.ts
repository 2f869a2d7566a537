import { oneShotAllReduce } from '../algorithms/dda.js';
import { type Blocks, blocksOf } from '../algorithms/problem.js';
import {
  ALL_PROTOCOLS,
  type Choice,
  type Conditions,
  choose,
  inlineBytes,
  type Path,
  pathOf,
  protocolOf,
} from '../algorithms/tuner.js';
import type { ProtocolName, Settings } from '../config/settings.js';
import { Subsystem } from '../log/logger.js';
import { Kind, partsOf } from '../plan/fingerprint.js';
import { Op } from '../plan/layout.js';
import { lower } from '../plan/lower.js';
import { ANY, LOCAL, type Step } from '../plan/step.js';
import type { Fabric } from '../transports/fabric.js';

export const enum Role {
  Collective,
  Send,
  Receive,
}

/** A lowered plan, ready to be bound to buffers. */
export interface Plan {
  readonly code: Float64Array;
  readonly role: Role;
  /** The other end of a send or receive, or `ANY`. */
  readonly peer: number;
  readonly signature: number;
  readonly count: number;
  /** Its lengths are known only on arrival. */
  readonly measured: boolean;
  readonly algorithm: Choice['name'];
  readonly protocol: ProtocolName;
  /** The size of the whole operation, for the logs. */
  readonly bytes: number;
  /** It is an all-reduce small enough for the executor's `exchange`. */
  readonly exchange: boolean;
}

/** The division of a collective's data where it is not even. An absent side is not divided, or is measured. */
export interface Division {
  readonly inputs?: readonly number[];
  readonly outputs?: readonly number[];
  readonly measured?: boolean;
}

/** Above every signature. */
const MEASURED = 2 ** 29;
const MAX_CACHED_PLANS = 1024;
const CONNECTED = { DDA: 'Connected all DDA peers', Ring: 'Connected all rings' };

/** Makes and caches one communicator's plans, and connects the peers that each needs. */
export class Planner {
  readonly connected = new Set<keyof typeof CONNECTED>();
  readonly path: Path;
  readonly #fabric: Fabric;
  readonly #settings: Settings;
  readonly #cache = new Map<number, Map<number, Plan>>();
  #cached = 0;
  #last: Plan | undefined;

  constructor(fabric: Fabric, settings: Settings, conditions: Conditions) {
    this.path = pathOf(conditions);
    this.#fabric = fabric;
    this.#settings = settings;
  }

  /** A collective in which each rank's data, or each block of it, has `count` elements. */
  even(signature: number, count: number): Plan {
    const last = this.#last;
    if (last !== undefined && last.signature === signature && last.count === count) return last;
    this.#last = this.#cache.get(signature)?.get(count) ?? this.#keep(signature, this.uneven(signature, count, {}));
    return this.#last;
  }

  /** A collective that learns on arrival how much this rank receives. */
  measured(signature: number, count: number, inputs?: readonly number[]): Plan {
    if (inputs) return this.uneven(signature, count, { inputs, measured: true });
    const key = signature + MEASURED;
    return this.#cache.get(key)?.get(count) ?? this.#keep(key, this.uneven(signature, count, { measured: true }));
  }

  uneven(signature: number, count: number, { inputs, outputs, measured = false }: Division): Plan {
    const { rank, region } = this.#fabric;
    const { size } = region.geometry;
    const { kind, type, root } = partsOf(signature);
    const divide = (counts?: readonly number[]): Blocks => blocksOf(counts ?? new Array(size).fill(count));
    const problem = { rank, size, root, count, inputs: divide(inputs), outputs: divide(outputs) };

    const blocks = kind === Kind.AllGather ? problem.outputs : kind === Kind.ReduceScatter ? problem.inputs : undefined;
    const bytes = type.bytes * (blocks ? blocks.counts.reduce((sum, length) => sum + length) : count);
    const choice = choose(this.#settings, this.path, kind, size, measured ? undefined : bytes);
    const plan = this.#lower(choice.algorithm(problem), choice, {
      role: Role.Collective,
      peer: rank,
      signature,
      count,
      measured,
      bytes,
    });
    if (choice.name !== 'Direct') this.#noteConnected(choice.name);
    return plan;
  }

  /** A send or receive. A value's length is measured by the receiver. */
  message(role: Role, peer: number, signature: number, count: number): Plan {
    // Negative keys cannot be signatures, and a message's signature is below 2^12.
    const key = -(((peer - ANY) * 4 + role) * 4096 + signature);
    const cached = this.#cache.get(key)?.get(count);
    if (cached) return cached;
    const { kind, type } = partsOf(signature);
    const step = role === Role.Send ? { count, from: [LOCAL], to: [peer] } : { count, from: [peer], to: [LOCAL] };
    const measured = role === Role.Receive && kind === Kind.ValueMessage;
    const about = { role, peer, signature, count, measured, bytes: count * type.bytes };
    return this.#keep(key, this.#lower([step], { name: 'Direct', protocols: ALL_PROTOCOLS }, about));
  }

  /** Connects now what would otherwise be connected at first use. */
  connectAll(): void {
    const { size } = this.#fabric.region.geometry;
    if (size === 1) return;
    const peers = this.#fabric.nodes.flat().filter((peer) => peer !== this.#fabric.rank);
    this.#fabric.prepare(peers, peers, true);
    if (this.#settings.ddaEnabled) this.#noteConnected('DDA');
    this.#noteConnected('Ring');
  }

  #noteConnected(name: keyof typeof CONNECTED): void {
    if (!this.connected.has(name)) this.#settings.log.info(Subsystem.INIT, CONNECTED[name]);
    this.connected.add(name);
  }

  #lower(
    steps: Step[],
    { name, protocols, algorithm }: Partial<Choice> & Omit<Choice, 'algorithm'>,
    about: Omit<Plan, 'code' | 'algorithm' | 'protocol' | 'exchange'>,
  ): Plan {
    const fabric = this.#fabric;
    const { size, channels, collectivePool, messagePool, mailboxBytes } = fabric.region.geometry;
    const { role, peer, signature, count, measured, bytes } = about;
    const isCollective = role === Role.Collective;
    const ranksIn = (side: 'from' | 'to') => new Set(steps.flatMap((step) => step[side]).filter((rank) => rank >= 0));
    const remote = fabric.prepare(peer === ANY ? fabric.nodes.flat() : ranksIn('from'), ranksIn('to'), isCollective);

    const inline = inlineBytes(protocols, mailboxBytes);
    const code = lower(steps, {
      signature,
      size,
      channels: isCollective ? channels : 1,
      messageBytes: protocols.includes('Simple') ? (isCollective ? collectivePool : messagePool).slotBytes : inline,
      inlineBytes: inline,
      measured,
    });
    code[Op.Fabric] = fabric.record;
    code[Op.Remote] = Number(remote);
    code[Op.Links] = fabric.links(isCollective ? 0 : channels);
    if (isCollective && this.#settings.profiler) code[Op.Timings] = fabric.region.timings(fabric.rank);
    code[Op.Count] = count;
    const longest = steps.reduce((most, step) => Math.max(most, step.count), 0);
    const protocol = protocolOf(protocols, longest * code[Op.Width]);
    const exchange =
      algorithm === oneShotAllReduce && size > 1 && !remote && bytes <= inline && !this.#settings.profiler;
    return { code, role, peer, signature, count, measured, algorithm: name, protocol, bytes, exchange };
  }

  #keep(key: number, plan: Plan): Plan {
    if (++this.#cached > MAX_CACHED_PLANS) {
      this.#cache.clear();
      this.#cached = 1;
    }
    this.#cache.set(key, (this.#cache.get(key) ?? new Map()).set(plan.count, plan));
    return plan;
  }
}
