// What `tsccl status` reports, which is also its JSON.
import type { Verdict } from '../../health/verdict.js';
import type { Seat } from './memory.js';

/** `unseen` is a rank of this machine whose memory no process in sight holds. */
export type State = 'running' | 'waiting' | 'stopped' | 'dead' | 'closed' | 'unseen';

export interface WaitStatus {
  readonly call: string;
  /** The ranks that have not entered the collective, or the other end of the message. */
  readonly on: readonly number[];
  readonly since: string;
  readonly seconds: number;
}

export interface RankStatus {
  readonly rank: number;
  readonly pid: number | null;
  /** Equal for ranks that share a thread. */
  readonly thread: number | null;
  readonly state: State;
  readonly position: string | null;
  readonly lastMessage: string | null;
  readonly waits: readonly WaitStatus[];
  readonly recentCalls: Seat['calls'];
}

export interface CommunicatorStatus {
  /** The `commId` of the logs. */
  readonly id: string;
  readonly name: string | null;
  readonly size: number;
  /** Those on this machine. */
  readonly ranks: readonly RankStatus[];
  readonly elsewhere: readonly number[];
  readonly failure: Verdict | null;
}

interface Holder {
  readonly communicator: string;
  readonly rank: number;
}

export interface JobStatus {
  readonly pids: readonly number[];
  readonly communicators: readonly CommunicatorStatus[];
  /** The ranks at the ends of the chains of waits, and the same in words. */
  readonly holdingUp: readonly Holder[];
  readonly summary: string;
}

export interface Report {
  readonly jobs: readonly JobStatus[];
  /** Processes that use tsccl and have no communicator: they are in `init`, or have closed them all. */
  readonly unjoined: readonly number[];
}
