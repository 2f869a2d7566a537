// Each rank notes its recent collectives in its block of the region. Nobody reads them unless a wait drags on, so
// writing them costs a few stores to lines that stay in the writer's cache.
import { views } from '../memory/window.js';
import { Member } from '../transports/region.js';

const { f64 } = views;

export const LOGGED_CALLS = 64;
const MASK = LOGGED_CALLS - 1;

const enum Entry {
  Turn,
  Signature,
  Shape,
  Count,
  /** The sum of the others, by which a reader knows an entry that is being rewritten. */
  Check,
  Size,
}

export interface LoggedCall {
  readonly signature: number;
  readonly shape: number;
  readonly count: number;
}

function entryOf(member: number, turn: number): number {
  return ((member + Member.Calls) >> 3) + (turn & MASK) * Entry.Size;
}

export function logCall(member: number, turn: number, signature: number, shape: number, count: number): void {
  const entry = entryOf(member, turn);
  f64[entry + Entry.Turn] = turn;
  f64[entry + Entry.Signature] = signature;
  f64[entry + Entry.Shape] = shape;
  f64[entry + Entry.Count] = count;
  f64[entry + Entry.Check] = turn + signature + shape + count;
}

export function logFinished(member: number, turn: number): void {
  f64[(member + Member.Finished) >> 3] = turn;
}

/** What a rank called in a turn, unless it has not got there or is far beyond. */
export function loggedCall(member: number, turn: number): LoggedCall | undefined {
  const entry = entryOf(member, turn);
  if (f64[entry + Entry.Turn] !== turn) return undefined;
  const [, signature, shape, count, check] = f64.slice(entry, entry + Entry.Size);
  return check === turn + signature + shape + count ? { signature, shape, count } : undefined;
}

export function lastFinished(member: number): number {
  return f64[(member + Member.Finished) >> 3];
}
