// Reads the recent collectives that each rank notes in its block of the region.
import { views } from '../memory/window.js';
import { isRefused } from '../plan/fingerprint.js';
import { Logged, Member } from '../transports/layout.js';

const { f64 } = views;

export interface LoggedCall {
  readonly signature: number;
  readonly shape: number;
  readonly count: number;
}

/** What a rank called in a turn, unless it has not got there or is far beyond. */
export function loggedCall(member: number, turn: number): LoggedCall | undefined {
  const entry = (member + Member.Calls) / 8 + (turn % Logged.Calls) * Logged.Size;
  if (f64[entry + Logged.Turn] < turn) return undefined;
  const [logged, signature, shape, count, check] = f64.slice(entry, entry + Logged.Size);
  const covers = logged === turn || (isRefused(signature) && logged - count < turn);
  return covers && check === logged + signature + shape + count ? { signature, shape, count } : undefined;
}

export function lastFinished(member: number): number {
  return f64[(member + Member.Finished) >> 3];
}
