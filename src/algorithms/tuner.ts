// Chooses how a collective runs. It looks only at the fingerprint and at settings that the ranks have compared, so
// every rank chooses alike.
import type { ProtocolName, Settings, TunedCollective } from '../config/settings.js';
import { CollectiveError } from '../errors/collective-error.js';
import { Kind, nameOf } from '../plan/fingerprint.js';
import { Box, Inline } from '../transports/layout.js';
import * as dda from './dda.js';
import type { Algorithm } from './problem.js';
import * as ring from './ring.js';

export interface Choice {
  /** `Direct` is for a collective that can only go one way, straight between the ranks concerned. */
  readonly name: 'DDA' | 'Ring' | 'Direct';
  readonly algorithm: Algorithm;
  readonly protocols: readonly ProtocolName[];
}

interface Candidates {
  readonly oneShot: Algorithm;
  readonly twoShot?: Algorithm;
  /** The collectives that have a choice are those that `NCCL_ALGO` and `NCCL_PROTO` govern. */
  readonly ring?: Algorithm;
}

export const CANDIDATES: Readonly<Partial<Record<Kind, Candidates>>> = {
  [Kind.AllReduce]: { oneShot: dda.oneShotAllReduce, twoShot: dda.twoShotAllReduce, ring: ring.allReduce },
  [Kind.Reduce]: { oneShot: dda.oneShotReduce, twoShot: dda.twoShotReduce, ring: ring.reduce },
  [Kind.Scan]: { oneShot: dda.scan },
  [Kind.ExclusiveScan]: { oneShot: dda.exclusiveScan },
  [Kind.ReduceScatter]: { oneShot: dda.reduceScatter, ring: ring.reduceScatter },
  [Kind.Broadcast]: { oneShot: dda.broadcast, ring: ring.broadcast },
  [Kind.AllGather]: { oneShot: dda.allGather, ring: ring.allGather },
  [Kind.Gather]: { oneShot: dda.gather },
  [Kind.Scatter]: { oneShot: dda.scatter },
  [Kind.AllToAll]: { oneShot: dda.allToAll },
  [Kind.Barrier]: { oneShot: dda.barrier },
  [Kind.BroadcastValue]: { oneShot: dda.broadcast },
  [Kind.AllGatherValue]: { oneShot: dda.allGather },
  [Kind.GatherValue]: { oneShot: dda.gather },
  [Kind.Split]: { oneShot: dda.allGather },
  [Kind.Refused]: { oneShot: () => [] },
};

export const ALL_PROTOCOLS: readonly ProtocolName[] = ['LL', 'LL128', 'Simple'];

/** What the tuner assumes of the way between two ranks. */
export interface Path {
  /** NCCL's path types: `LOC` within a thread, `SYS` between cores. */
  readonly type: 'LOC' | 'SYS';
  /** Microseconds for one hop. */
  readonly latency: number;
  /** GB/s. */
  readonly bandwidth: number;
}

/** What the ranks have told each other about their machines. None of it is timed, so a rerun chooses alike. */
export interface Conditions {
  /** The threads that run the communicator's ranks. */
  readonly threads: number;
  /** The job's threads for each core, on the machine where that is highest. */
  readonly threadsPerCore: number;
  /** GB/s of the slowest network interface that says; Infinity if all the nodes are one machine; else undefined. */
  readonly linkSpeed: number | undefined;
}

const CORE_TO_CORE_US = 0.42;
const CONTEXT_SWITCH_US = 2;
const BANDWIDTH = 10;

/** Where threads share cores, a hop lasts until each has had its turn. */
export function pathOf({ threads, threadsPerCore }: Conditions): Path {
  const latency = threadsPerCore > 1 ? CONTEXT_SWITCH_US * Math.ceil(threadsPerCore) : CORE_TO_CORE_US;
  return Object.freeze({ type: threads === 1 ? 'LOC' : 'SYS', latency, bandwidth: BANDWIDTH });
}

/** One shot saves a hop, and pays for it by reading all of every peer's data. */
function prefersOneShot({ latency, bandwidth }: Path, size: number, bytes: number): boolean {
  return ((size - 1) * bytes) / (1000 * bandwidth) <= latency;
}

/**
 * @param bytes The size of the whole collective, or undefined if the ranks only learn it from each other: then there
 *   is no choice, since a ring must know every length beforehand.
 */
export function choose(settings: Settings, path: Path, kind: Kind, size: number, bytes: number | undefined): Choice {
  const { oneShot, twoShot = oneShot, ring } = CANDIDATES[kind] as Candidates;
  if (!ring || bytes === undefined || size === 1)
    return { name: 'Direct', algorithm: oneShot, protocols: ALL_PROTOCOLS };

  const collective = nameOf(kind) as TunedCollective;
  const protocols = settings.protocols[collective];
  const named = settings.algorithms[collective];
  if (named.length === 0 || protocols.length === 0) {
    const message = `No algorithm/protocol available for ${collective}; check NCCL_ALGO and NCCL_PROTO`;
    throw new CollectiveError('InvalidUsage', message);
  }
  // Naming only algorithms that do not implement this collective leaves it free.
  const allowed = named.includes('DDA') || !named.includes('Ring');
  const direct = settings.config.deterministic || (allowed && settings.ddaEnabled && bytes <= settings.ddaThreshold);
  if (!direct) return { name: 'Ring', algorithm: ring, protocols };
  return { name: 'DDA', algorithm: prefersOneShot(path, size, bytes) ? oneShot : twoShot, protocols };
}

/** The most bytes that the allowed protocols carry in the flag's own lines. */
function besideFlag(protocols: readonly ProtocolName[]): number {
  if (protocols.includes('LL128')) return Inline.LL128;
  return protocols.includes('LL') ? Inline.LL : 0;
}

/** The most bytes that travel inside a mailbox. Simple fills the rest of one, if the lines before are in use. */
export function inlineBytes(protocols: readonly ProtocolName[], mailboxBytes: number): number {
  return protocols.includes('LL128') && protocols.includes('Simple') ? mailboxBytes - Box.Data : besideFlag(protocols);
}

/** The protocol that carries a message of this size. */
export function protocolOf(protocols: readonly ProtocolName[], bytes: number): ProtocolName {
  if (protocols.includes('Simple') && (bytes > besideFlag(protocols) || protocols.length === 1)) return 'Simple';
  return protocols.includes('LL') && (bytes <= Inline.LL || !protocols.includes('LL128')) ? 'LL' : 'LL128';
}
