// Times calls, for a trace and for the latency profiler. For that each rank notes how long each collective took in a
// ring that rank 0 reads.

import { views } from '../memory/window.js';
import { Op, State } from '../plan/layout.js';
import { TIMINGS_BYTES } from '../transports/geometry.js';
import { noteStage, Stage } from './trace-ring.js';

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

/** Unlike `performance.now()`, this clock is the same in every thread of a machine. */
export function microseconds(): number {
  return Number(process.hrtime.bigint()) / 1000;
}

function entryOf(ring: number, turn: number): number {
  return ring / 8 + (turn % ENTRIES) * Entry.Size;
}

export function startTiming(op: number): void {
  const now = microseconds();
  f64[op + Op.StartedAt] = now;
  if (f64[op + Op.Trace] !== 0) noteStage(op, Stage.Started, now, now);
}

export function endTiming(op: number): void {
  const now = microseconds();
  if (f64[op + Op.Trace] !== 0) noteStage(op, Stage.Finished, f64[op + Op.StartedAt], now);
  if (f64[op + Op.Timings] === 0) return;
  noteTiming(f64[op + Op.Timings], f64[op + Op.Turn], {
    microseconds: now - f64[op + Op.StartedAt],
    signature: f64[op + Op.Signature],
    count: f64[op + Op.Count],
  });
}

/** For a traced operation, which may not have had its turn. Gives the time. */
export function failTiming(op: number): number {
  const now = microseconds();
  noteStage(op, Stage.Failed, f64[op + Op.State] === State.New ? now : f64[op + Op.StartedAt], now);
  return now;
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
