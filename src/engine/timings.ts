// With the latency profiler on, each rank notes how long each collective took in a ring that rank 0 reads.
import { views } from '../memory/window.js';
import { Op } from '../plan/layout.js';
import { TIMINGS_BYTES } from '../transports/geometry.js';

const { f64 } = views;

const enum Entry {
  Turn,
  Microseconds,
  Signature,
  Count,
  Size,
}

const ENTRIES = TIMINGS_BYTES / 8 / Entry.Size;

export interface Timing {
  readonly microseconds: number;
  readonly signature: number;
  readonly count: number;
}

/** Unlike `performance.now()`, this clock is the same in both threads. */
function microseconds(): number {
  return Number(process.hrtime.bigint()) / 1000;
}

function entryOf(ring: number, turn: number): number {
  return ring / 8 + (turn % ENTRIES) * Entry.Size;
}

export function startTiming(op: number): void {
  f64[op + Op.StartedAt] = microseconds();
}

export function endTiming(op: number): void {
  noteTiming(f64[op + Op.Timings], f64[op + Op.Turn], {
    microseconds: microseconds() - f64[op + Op.StartedAt],
    signature: f64[op + Op.Signature],
    count: f64[op + Op.Count],
  });
}

export function noteTiming(ring: number, turn: number, timing: Timing): void {
  const entry = entryOf(ring, turn);
  f64[entry + Entry.Microseconds] = timing.microseconds;
  f64[entry + Entry.Signature] = timing.signature;
  f64[entry + Entry.Count] = timing.count;
  f64[entry + Entry.Turn] = turn;
}

/** Undefined if the rank has not finished that turn, or is a whole ring beyond it. */
export function timingOf(ring: number, turn: number): Timing | undefined {
  const entry = entryOf(ring, turn);
  const [noted, microseconds, signature, count] = f64.slice(entry, entry + Entry.Size);
  return noted === turn ? { microseconds, signature, count } : undefined;
}
