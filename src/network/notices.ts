// Ranks on different nodes learn of each other's failures, departures and calls from notices, which every rank relays.
import type { Standing } from '../engine/call-log.js';
import type { Left } from '../transports/layout.js';
import type { Obstacle, SharedVerdict, Vote } from '../transports/remote.js';
import type { Waits } from '../transports/waits.js';

/** A rank's latest word on one communicator. It replaces that rank's earlier ones. */
export interface Report {
  readonly comm: number;
  readonly size: number;
  readonly standing: Standing;
  /** The turn that it is stuck in, for which it wants to hear everybody's calls. */
  readonly asks?: number;
  /** The turns that it knows others to be asking about. */
  readonly answers: readonly number[];
  readonly verdict?: SharedVerdict;
  readonly votes?: readonly Vote[];
}

/** How a rank has left the job, in its own words or those of a rank that was watching it. */
interface Fate {
  readonly rank: number;
  readonly left: Left;
}

/** Ranks are numbered as in the endpoint. */
export interface Notice {
  readonly from: number;
  /** Counts the notices of that rank. */
  readonly serial: number;
  readonly report?: Report;
  readonly fate?: Fate;
  readonly waits?: Waits;
}

/** Where a rank listens. */
export interface Contact {
  readonly addresses: readonly string[];
  readonly port: number;
}

/** One rank's part in a communicator that spans nodes. */
export interface Enrolment {
  readonly comm: number;
  readonly rank: number;
  /** Each rank's number in the endpoint. */
  readonly members: readonly number[];
  /** The address of this rank's own block, which is gone once the `closed` word is set. */
  readonly member: number;
  /** Indexes of 32-bit words in the window: that flag, and the first socket word. */
  readonly closed: number;
  readonly words: number;
  readonly trafficClass: number | undefined;
  readonly heartbeatTimeout: number;
}

/** What the network thread tells the calling thread, unasked. */
export interface News {
  readonly notice?: Notice;
  readonly unreachable?: { comm: number; peer: number } & Obstacle;
  readonly log?: string;
}
