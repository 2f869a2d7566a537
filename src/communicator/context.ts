import type { Endpoint } from '../bootstrap/endpoint.js';
import type { Settings } from '../config/settings.js';
import { CollectiveError } from '../errors/collective-error.js';
import { putUpNameplate } from '../health/nameplate.js';
import { announceLeaving, killedHere } from '../health/presence.js';
import { Profiler } from '../health/profiler.js';
import { Survey } from '../health/survey.js';
import type { Verdict } from '../health/verdict.js';
import { Subsystem } from '../log/logger.js';
import { ANY } from '../plan/step.js';
import { TraceSource } from '../trace/trace.js';
import type { Fabric } from '../transports/fabric.js';
import { Neighbour } from '../transports/neighbour.js';
import type { DeviceSide } from './devices.js';
import type { Operation, Ticket } from './operation.js';
import { orderFor, type RankOrder } from './order.js';
import { type Plan, Planner, Role } from './planner.js';
import type { Repeat } from './repeat.js';
import { type Membership, weave } from './weave.js';

/** Operations that run in call order: a communicator's collectives, or its messages with one peer in one direction. */
export interface Lane {
  last: Ticket | undefined;
  /** Its place among the lanes of the operations that were last started together with one of its own. */
  place: number;
}

/** How long a rank that exits in the middle of an operation waits for its sockets, which that may have filled. */
const UNFINISHED_PATIENCE_MS = 1000;

/** Every communicator of this thread that still holds resources. */
export const openContexts = new Set<Context>();

export function errorOf({ code, message, ranks, cause }: Verdict): CollectiveError {
  return new CollectiveError(code, message, cause === undefined ? { ranks } : { ranks, cause });
}

/** The state behind a communicator. */
export class Context {
  readonly rank: number;
  readonly size: number;
  readonly settings: Settings;
  readonly endpoint: Endpoint;
  readonly members: readonly number[];
  readonly offers: Membership['offers'];
  /** The same on every rank, and different for every communicator. */
  readonly hash: string;
  readonly fabric: Fabric;
  readonly survey: Survey;
  readonly planner: Planner;
  readonly profiler: Profiler | undefined;
  readonly trace: TraceSource | undefined;
  /** Every rank lives in this thread, so waiting cannot bring a call that has not been made; */
  readonly allInThread: boolean;
  /** nor, since no socket joins them, anything else. */
  readonly inThread: boolean;
  /** The operations that have started and not settled, in call order. */
  readonly pending = new Set<Operation>();
  /** Calls without an array, to make again without checking them again. */
  readonly repeats: Repeat[] = [];
  readonly #lanes = new Map<number, Lane>();
  /** That of the receives from any rank. */
  readonly anyLane = this.lane({ role: Role.Receive, peer: ANY });
  readonly order: RankOrder;
  /** The number of collectives called. */
  turn = 0;
  /** Calls are logged or profiled. */
  readonly watched: boolean;
  /** Why calls are turned away: a failure, or that the communicator is closing. */
  refusal: Verdict | undefined = undefined;
  failure: Verdict | undefined = undefined;
  /** Set once, at the start, if it has one. */
  device: DeviceSide | undefined = undefined;
  /** When a disagreement, and a socket that had broken, were first seen. */
  disputedSince = Infinity;
  brokenSince = Infinity;
  warnedOfCycle = false;

  constructor(membership: Membership, settings: Settings) {
    const { endpoint, members, regions } = membership;
    this.rank = members.indexOf(endpoint.rank);
    this.size = members.length;
    this.settings = settings;
    this.endpoint = endpoint;
    this.order = orderFor(endpoint.lineage);
    this.members = members;
    this.offers = membership.offers;
    this.hash = String(BigInt.asUintN(64, (BigInt(endpoint.id) + BigInt(regions[0])) * 0x9e3779b97f4a7c15n));
    this.watched = settings.log.mayBeEnabled(Subsystem.COLL | Subsystem.TUNING) || settings.profiler !== undefined;

    endpoint.retain();
    try {
      this.fabric = weave(membership, settings);
    } catch (error) {
      endpoint.release();
      throw error;
    }
    putUpNameplate(this);
    this.survey = new Survey(this.fabric);
    const threads = new Set(members.map((member) => endpoint.places[member].thread));
    this.allInThread = threads.size === 1 && threads.has(Neighbour.self.id);
    this.inThread = this.allInThread && !this.fabric.remote;
    const { threadsPerCore, linkSpeed } = endpoint;
    this.trace = endpoint.trace && new TraceSource(endpoint.trace, this, regions[0]);
    const conditions = { threads: threads.size, threadsPerCore, linkSpeed };
    this.planner = new Planner(this.fabric, settings, conditions, this.trace?.record);
    this.profiler = settings.profiler && new Profiler(this.fabric, settings.log, settings.profiler, this.hash);
    openContexts.add(this);
  }

  /** How the logs point at it. */
  get handle(): string {
    return `0x${(this.fabric.record * 8).toString(16)}`;
  }

  lane({ role, peer }: Pick<Plan, 'role' | 'peer'>): Lane {
    const key = role === Role.Collective ? 0 : (peer - ANY) * 4 + role;
    let lane = this.#lanes.get(key);
    if (!lane) {
      lane = { last: undefined, place: 0 };
      this.#lanes.set(key, lane);
    }
    return lane;
  }

  /** Frees everything. No operation may be pending, unless this thread is exiting. */
  release(): void {
    if (!openContexts.delete(this)) return;
    this.device?.release();
    announceLeaving(this.fabric);
    this.profiler?.close();
    this.trace?.close();
    const patience = this.pending.size > 0 ? UNFINISHED_PATIENCE_MS : this.settings.config.timeout;
    this.fabric.remote?.leave(this.failure ? 0 : patience);
    const killed = killedHere(this.fabric);
    this.fabric.free();
    this.fabric.region.leave(this.endpoint.commons, killed);
    this.endpoint.release();
  }
}
