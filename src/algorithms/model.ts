// How long a collective takes, from what it asks of the way between ranks. Nothing here is timed, so every rank and
// every run arrives at the same figure.
import { joined, narrowestOf, widestOf } from './lanes.js';
import type { Nodes } from './problem.js';

/** What the tuner assumes of the slowest way between two ranks. */
export interface Path {
  /** NCCL's path types: `LOC` within a thread, `SYS` between cores, `NET` between nodes. */
  readonly type: 'LOC' | 'SYS' | 'NET';
  /** Microseconds for one hop. */
  readonly latency: number;
  /** GB/s. */
  readonly bandwidth: number;
}

/** What the ranks have told each other about their machines. */
export interface Conditions {
  /** The threads that run the communicator's ranks. */
  readonly threads: number;
  /** The job's threads for each core, on the machine where that is highest. */
  readonly threadsPerCore: number;
  /** GB/s of the slowest network interface that says; Infinity if all the nodes are one machine; else undefined. */
  readonly linkSpeed: number | undefined;
}

/** Microseconds for a hop, and of a core's time to send a message and receive one; GB/s that one rank can drive. */
const MEDIA = {
  memory: { latency: 0.42, message: 0.05, bandwidth: 10 },
  loopback: { latency: 2, message: 7, bandwidth: 3.5 },
  network: { latency: 30, message: 7, bandwidth: 3.5 },
};
const CONTEXT_SWITCH_US = 2;
/** 10 Gb/s, for interfaces that do not say. */
const UNKNOWN_LINK_SPEED = 1.25;

/** How the ranks are spread, as the algorithms between nodes see it. */
export interface Spread {
  readonly size: number;
  readonly nodes: number;
  readonly widest: number;
  readonly narrowest: number;
  /** How many ranks are on other nodes, for the average rank. */
  readonly remote: number;
}

/** What an algorithm asks. Messages and bytes are those between nodes. */
export interface Load {
  /** Hops on the longest path, between nodes and within them. */
  readonly hops: number;
  readonly nearHops: number;
  /** What the busiest rank sends, and how many times that much all the ranks send together. */
  readonly messages: number;
  readonly bytes: number;
  readonly senders: number;
  /** Bytes that the busiest rank folds or copies in memory, and how many ranks do, if not just the senders. */
  readonly touched: number;
  readonly folders?: number;
  /** Bytes that the later hops of a pipeline wait for before they can start. */
  readonly filling?: number;
}

export class Model {
  readonly spread: Spread;
  readonly path: Path;
  readonly #medium: (typeof MEDIA)['memory'];
  readonly #nearLatency: number;
  readonly #linkSpeed: number;
  readonly #ranksPerCore: number;

  constructor(placement: Nodes, { threads, threadsPerCore, linkSpeed = UNKNOWN_LINK_SPEED }: Conditions) {
    const nodes = joined(placement);
    const size = nodes.reduce((sum, ranks) => sum + ranks.length, 0);
    const remote = nodes.reduce((sum, ranks) => sum + ranks.length * (size - ranks.length), 0) / size;
    this.spread = { size, nodes: nodes.length, widest: widestOf(nodes), narrowest: narrowestOf(nodes), remote };

    const local = placement.length === 1;
    this.#linkSpeed = local ? Infinity : linkSpeed;
    this.#medium = local ? MEDIA.memory : linkSpeed === Infinity ? MEDIA.loopback : MEDIA.network;
    this.#ranksPerCore = (Math.max(1, threadsPerCore) * size) / threads;
    // Where threads share cores, a hop lasts until each has had its turn.
    const turns = threadsPerCore > 1 ? CONTEXT_SWITCH_US * Math.ceil(threadsPerCore) : 0;
    this.#nearLatency = Math.max(turns, MEDIA.memory.latency);
    this.path = Object.freeze({
      type: local ? (threads === 1 ? 'LOC' : 'SYS') : 'NET',
      latency: local ? this.#nearLatency : this.#medium.latency + this.#medium.message + turns,
      bandwidth: Math.min(this.#medium.bandwidth, this.#linkSpeed),
    });
  }

  /** Microseconds: the waiting, and then the longest of one rank's work, a core's, and a network interface's. */
  time({ hops, nearHops, messages, bytes, senders, touched, folders = senders, filling = 0 }: Load): number {
    const { size, nodes } = this.spread;
    const { message, bandwidth } = this.#medium;
    const sending = messages * message + bytes / (1000 * bandwidth);
    const folding = touched / (1000 * MEDIA.memory.bandwidth);
    const core = ((sending * senders + folding * folders) * this.#ranksPerCore) / size;
    const wire = (bytes * Math.max(1, senders / nodes)) / (1000 * this.#linkSpeed);
    // A hop's latency includes the work of its own message.
    const waiting = hops * this.path.latency - Math.min(hops, messages) * message + nearHops * this.#nearLatency;
    const fill = filling / (1000 * this.path.bandwidth);
    return waiting + Math.max(Math.max(sending + folding, wire) + fill, core);
  }
}
