import { blocksOf, type Problem } from '../algorithms/problem.js';
import { inlineBytes, protocolOf } from '../algorithms/protocols.js';
import { type Choice, type Conditions, type Family, familyOf, TUNED, Tuner } from '../algorithms/tuner.js';
import { PROTOCOLS } from '../config/selection.js';
import type { ProtocolName, Settings } from '../config/settings.js';
import { accumulatorBytes } from '../kernels/table.js';
import { Subsystem } from '../log/logger.js';
import { Kind, partsOf } from '../plan/fingerprint.js';
import { Op } from '../plan/layout.js';
import { lower } from '../plan/lower.js';
import { ANY, LOCAL, type Step } from '../plan/step.js';
import { collectiveLabel, messageLabel } from '../trace/labels.js';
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
  readonly variant: Choice['variant'];
  /** Microseconds, by the tuner's model. */
  readonly estimate: number;
  readonly protocol: ProtocolName;
  /** The size of the whole operation, for the logs. */
  readonly bytes: number;
  /** It can take the executor's short cut. */
  readonly exchange: boolean;
  /** For that, views of the window as long as its input and its output, once they have been needed. */
  readonly tiles: Uint8Array[];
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
const MAX_UNEVEN_PLANS = 32;
const GATHERS = [Kind.AllGather, Kind.Split];
const MESSAGE = { name: 'Direct', variant: 'OneShot', estimate: 0, protocols: PROTOCOLS } as const;
const CONNECTED: Record<Family, string> = {
  DDA: 'Connected all DDA peers',
  Ring: 'Connected all rings',
  Tree: 'Connected all trees',
  PAT: 'Connected binomial trees',
  Doubling: 'Connected all doubling partners',
  Hierarchical: 'Connected all lanes',
  Chain: 'Connected the chain',
};

/** Makes and caches one communicator's plans, and connects the peers that each needs. */
export class Planner {
  readonly connected = new Set<Family>();
  readonly tuner: Tuner;
  readonly #fabric: Fabric;
  readonly #settings: Settings;
  readonly #trace: number;
  readonly #crowded: boolean;
  readonly #cache = new Map<number, Map<number, Plan>>();
  readonly #unevenCache = new Map<string, Plan>();
  #cached = 0;
  #last: Plan | undefined;

  /** @param trace The record of the communicator's trace source, if it has one. */
  constructor(fabric: Fabric, settings: Settings, conditions: Conditions, trace = 0) {
    this.#trace = trace;
    this.#crowded = conditions.threadsPerCore > 1;
    this.tuner = new Tuner(settings, fabric.nodes, conditions);
    this.#fabric = fabric;
    this.#settings = settings;
    if (!settings.patLazyInit) this.#connect((family) => family === 'PAT');
  }

  /** A collective in which each rank's data, or each block of it, has `count` elements. */
  even(signature: number, count: number): Plan {
    const last = this.#last;
    if (last !== undefined && last.signature === signature && last.count === count) return last;
    this.#last = this.#cache.get(signature)?.get(count) ?? this.#keep(signature, this.#make(signature, count, {}));
    return this.#last;
  }

  /** A collective whose blocks have these lengths. `count` is this rank's own. */
  uneven(signature: number, count: number, division: Division): Plan {
    const key = `${signature} ${count} ${division.inputs} ${division.outputs} ${division.measured}`;
    const plan = this.#unevenCache.get(key) ?? this.#make(signature, count, division);
    if (this.#unevenCache.size === MAX_UNEVEN_PLANS) this.#unevenCache.clear();
    this.#unevenCache.set(key, plan);
    return plan;
  }

  /** A collective that learns on arrival how much this rank receives. */
  measured(signature: number, count: number, inputs?: readonly number[]): Plan {
    if (inputs) return this.uneven(signature, count, { inputs, measured: true });
    const key = signature + MEASURED;
    return this.#cache.get(key)?.get(count) ?? this.#keep(key, this.#make(signature, count, { measured: true }));
  }

  #make(signature: number, count: number, { inputs, outputs, measured = false }: Division): Plan {
    const { kind, type, opId, root } = partsOf(signature);
    const problem = this.#problem(root, count, inputs, outputs);
    const divided = kind === Kind.ReduceScatter ? problem.inputs : GATHERS.includes(kind) ? problem.outputs : undefined;
    const whole = divided ? divided.counts.reduce((sum, length) => sum + length) : count;
    const bytes = whole * type.bytes;
    const volume = { count: whole, bytes, partialBytes: whole * accumulatorBytes(type, opId) };
    const choice = this.tuner.choose(kind, volume, measured);
    const plan = this.#lower(choice.algorithm(problem), choice, {
      role: Role.Collective,
      peer: problem.rank,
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
    return this.#keep(key, this.#lower([step], MESSAGE, about));
  }

  /** Connects now what the algorithms would otherwise connect at first use. */
  connectAll(): void {
    this.#connect(() => true);
  }

  #problem(root: number, count: number, inputs?: readonly number[], outputs?: readonly number[]): Problem {
    const { rank, nodes, region } = this.#fabric;
    const { size } = region.geometry;
    const even = blocksOf(inputs && outputs ? [] : new Array(size).fill(count));
    const divide = (counts?: readonly number[]) => (counts ? blocksOf(counts) : even);
    return { rank, size, nodes, root, count, inputs: divide(inputs), outputs: divide(outputs) };
  }

  #connect(wanted: (family: Family) => boolean): void {
    if (this.#fabric.region.geometry.size === 1) return;
    // The longest data takes every way that shorter data does.
    const problem = this.#problem(0, 2 ** 40);
    const candidates = TUNED.flatMap((kind) => this.tuner.connectable(kind)).filter((way) => wanted(familyOf(way)));
    for (const { algorithm } of candidates) this.#prepare(algorithm(problem), true);
    for (const candidate of candidates) this.#noteConnected(familyOf(candidate));
  }

  /** Connects the peers that the steps name, and says whether any is on another node. */
  #prepare(steps: readonly Step[], isCollective: boolean): boolean {
    const sources = new Set<number>();
    const targets = new Set<number>();
    for (const { from, to } of steps) {
      for (const rank of from[0] === ANY ? this.#fabric.nodes.flat() : from) if (rank >= 0) sources.add(rank);
      for (const rank of to) if (rank >= 0) targets.add(rank);
    }
    return this.#fabric.prepare(sources, targets, isCollective);
  }

  #noteConnected(name: Family): void {
    if (!this.connected.has(name)) this.#settings.log.info(Subsystem.INIT, CONNECTED[name]);
    this.connected.add(name);
  }

  #lower(
    steps: Step[],
    { name, variant, estimate, protocols }: Omit<Choice, 'algorithm' | 'load'>,
    about: Omit<Plan, 'code' | 'algorithm' | 'variant' | 'estimate' | 'protocol' | 'exchange' | 'tiles'>,
  ): Plan {
    const fabric = this.#fabric;
    const { size, channels, collectivePool, messagePool, mailboxBytes } = fabric.region.geometry;
    const { role, peer, signature, count, measured, bytes } = about;
    const isCollective = role === Role.Collective;
    const remote = this.#prepare(steps, isCollective);

    const inline = inlineBytes(protocols, mailboxBytes);
    const code = lower(steps, {
      signature,
      size,
      channels: isCollective ? channels : 1,
      messageBytes: protocols.includes('Simple') ? (isCollective ? collectivePool : messagePool).slotBytes : inline,
      inlineBytes: inline,
      measured,
      crowded: this.#crowded,
    });
    code[Op.Fabric] = fabric.record;
    code[Op.Remote] = Number(remote);
    code[Op.Links] = fabric.links(isCollective ? 0 : channels);
    if (isCollective && this.#settings.profiler) code[Op.Timings] = fabric.region.timings(fabric.seatOf(fabric.rank));
    code[Op.Trace] = this.#trace;
    code[Op.Label] = isCollective ? collectiveLabel(name, variant) : messageLabel(role === Role.Send, peer);
    code[Op.Bytes] = bytes;
    code[Op.Count] = count;
    const longest = steps.reduce((most, step) => Math.max(most, step.count), 0);
    const protocol = protocolOf(protocols, longest * code[Op.Width]);
    const timed = this.#settings.profiler !== undefined || this.#trace !== 0;
    const exchange = code[Op.Middle] !== 0 && !timed;
    return {
      code,
      role,
      peer,
      signature,
      count,
      measured,
      algorithm: name,
      variant,
      estimate,
      protocol,
      bytes,
      exchange,
      tiles: [],
    };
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
