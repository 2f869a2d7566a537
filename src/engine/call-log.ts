// Reads the recent collectives that each rank notes in its block of the region.
import { views } from '../memory/window.js';
import { isRefused } from '../plan/fingerprint.js';
import { Left, Logged, Member } from '../transports/layout.js';

const { i32, f64 } = views;

export interface LoggedCall {
  readonly signature: number;
  readonly shape: number;
  readonly count: number;
}

function entryOf(member: number, turn: number): number {
  return (member + Member.Calls) / 8 + (turn % Logged.Calls) * Logged.Size;
}

/** What a rank called in a turn, unless it has not got there or is far beyond. */
export function loggedCall(member: number, turn: number): LoggedCall | undefined {
  const entry = entryOf(member, turn);
  if (f64[entry + Logged.Turn] < turn) return undefined;
  const [logged, signature, shape, count, check] = f64.slice(entry, entry + Logged.Size);
  const covers = logged === turn || (isRefused(signature) && logged - count < turn);
  return covers && check === logged + signature + shape + count ? { signature, shape, count } : undefined;
}

export function lastFinished(member: number): number {
  return f64[(member + Member.Finished) >> 3];
}

function messageCells(member: number): Float64Array {
  return f64.subarray((member + Member.Message) / 8).subarray(0, 4);
}

export function lastMessage(
  member: number,
): { signature: number; count: number; sent: boolean; peer: number } | undefined {
  const [signature, count, from, to] = messageCells(member);
  return signature === 0 ? undefined : { signature, count, sent: from < 0, peer: Math.max(from, to) };
}

/** What a block says, in a form that can go to another node. */
export interface Standing {
  readonly finished: number;
  readonly left: Left;
  /** The cells of some entries of the log. */
  readonly calls: number[][];
  readonly message: number[];
}

/** A standing has so many calls up to the last, or up to the one that was asked about and all since. */
const REPORTED_CALLS = 8;

export function standingOf(member: number, asked = Infinity): Standing {
  const finished = lastFinished(member);
  const entries = Array.from({ length: Logged.Calls }, (_, turn) => entryOf(member, turn));
  const calls = entries
    .filter((entry) => f64[entry + Logged.Turn] > Math.max(0, Math.min(asked, finished) - REPORTED_CALLS))
    .map((entry) => [...f64.subarray(entry, entry + Logged.Size)]);
  return { finished, left: Atomics.load(i32, (member + Member.Left) / 4), calls, message: [...messageCells(member)] };
}

export function copyStanding(member: number, { finished, left, calls, message }: Standing): void {
  messageCells(member).set(message);
  for (const call of calls) f64.set(call.slice(0, Logged.Size), entryOf(member, call[Logged.Turn]));
  f64[(member + Member.Finished) / 8] = finished;
  if (left !== Left.No) i32[(member + Member.Left) / 4] = left;
}
