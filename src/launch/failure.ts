import { constants } from 'node:os';
import { CollectiveError } from '../errors/collective-error.js';
import type { Exit } from './protocol.js';
import { reviveThrown, type Thrown } from './thrown.js';

/** Why a rank failed. */
export interface Failure {
  readonly rank: number;
  /** Completes the sentence "rank 2 ...". */
  readonly what: string;
  /** What a shell would report for the rank. Never 0. */
  readonly status: number;
  readonly thrown?: Thrown;
}

/** The code that Node exits with when the event loop runs dry during a top-level `await`. */
const UNSETTLED_AWAIT = 13;

/** A shell's exit status for a process that `signal` killed. */
export function statusOfSignal(signal: NodeJS.Signals): number {
  return 128 + constants.signals[signal];
}

export function failureOfThrown(rank: number, thrown: Thrown): Failure {
  return { rank, what: 'failed', status: 1, thrown };
}

export function failureOfExit(rank: number, exit: Exit): Failure {
  if (typeof exit === 'string') return { rank, what: `was killed by ${exit}`, status: statusOfSignal(exit) };
  if (exit === 0) return { rank, what: 'exited with code 0 before it had finished', status: 1 };
  const hint = exit === UNSETTLED_AWAIT ? ' (Node uses it for an `await` that can never settle)' : '';
  return { rank, what: `exited with code ${exit}${hint}`, status: exit };
}

/** What the launcher prints for a failed rank. */
export function accountOfFailure({ rank, what, thrown }: Failure): string {
  return `tsccl: rank ${rank} ${what}${thrown ? `:\n${thrown.text}` : ''}`;
}

/** The error that a caller gets for a failed rank. Its `cause` is what the rank threw. */
export function errorOfFailure({ rank, what, thrown }: Failure): CollectiveError {
  if (!thrown) return new CollectiveError('RemoteError', `rank ${rank} ${what}`, { ranks: [rank] });
  const cause = reviveThrown(thrown);
  return new CollectiveError('RemoteError', `rank ${rank} ${what}: ${thrown.message}`, { ranks: [rank], cause });
}
