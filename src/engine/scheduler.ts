// Runs queued operations. The caller pushes them on one stack and takes them from another, at any time; everything
// between belongs to the thread that is driving. An operation that waits for another is parked on it and costs nothing.
import { performance } from 'node:perf_hooks';
import { views } from '../memory/window.js';
import { Op } from '../plan/layout.js';
import { tryAdvance } from './executor.js';
import { Fixed, Outcome } from './fixed.js';

const { i32, f64 } = views;

/** A sweep that has been moving data for this long ends, since the caller's event loop may be waiting for it. */
const SWEEP_MS = 0.1;

function push(stack: Fixed, op: number): void {
  for (;;) {
    const top = Atomics.load(i32, stack);
    f64[op + Op.Next] = top;
    if (Atomics.compareExchange(i32, stack, top, op) === top) return;
  }
}

/** Visits a stack's operations, oldest first. */
function drain(top: number, visit: (op: number) => void): void {
  let oldest = 0;
  for (let op = top; op !== 0; ) {
    const below = f64[op + Op.Next] | 0;
    f64[op + Op.Next] = oldest;
    oldest = op;
    op = below;
  }
  for (let op = oldest; op !== 0; ) {
    const newer = f64[op + Op.Next] | 0;
    visit(op);
    op = newer;
  }
}

export function submit(op: number): void {
  push(Fixed.Submitted, op);
}

export function collect(visit: (op: number) => void): void {
  if (Atomics.load(i32, Fixed.Completed) !== 0) drain(Atomics.exchange(i32, Fixed.Completed, 0), visit);
}

/** Parks an operation on the next one that it must wait for, or makes it active. */
function admit(op: number): void {
  for (; f64[op + Op.After] < f64[op + Op.AfterEnd]; f64[op + Op.After] += 2) {
    const pair = f64[op + Op.After] | 0;
    const earlier = f64[pair] | 0;
    if (f64[earlier + Op.Serial] !== f64[pair + 1]) continue;
    f64[op + Op.Next] = f64[earlier + Op.Waiters];
    f64[earlier + Op.Waiters] = op;
    return;
  }
  f64[op + Op.Next] = 0;
  if (i32[Fixed.FirstActive] === 0) i32[Fixed.FirstActive] = op;
  else f64[i32[Fixed.LastActive] + Op.Next] = op;
  i32[Fixed.LastActive] = op;
}

/** Whether an operation waits for no other. Only for the thread that is driving, after a sweep. */
export function isActive(op: number): boolean {
  return f64[op + Op.After] === f64[op + Op.AfterEnd] && f64[op + Op.Serial] !== 0;
}

/** Drops every operation, for the caller to submit again. Only straight after it has swept and collected. */
export function clear(): void {
  i32[Fixed.FirstActive] = 0;
  i32[Fixed.LastActive] = 0;
}

export function isIdle(): boolean {
  return i32[Fixed.FirstActive] === 0;
}

/** Sends the operations up to `previous` to the back of the list. */
function startAfter(previous: number): void {
  if (previous === 0) return;
  f64[i32[Fixed.LastActive] + Op.Next] = i32[Fixed.FirstActive];
  i32[Fixed.FirstActive] = f64[previous + Op.Next];
  i32[Fixed.LastActive] = previous;
  f64[previous + Op.Next] = 0;
}

/**
 * Gives active operations a turn each. `Finished` means that at least one has finished, and `Waiting` that all were
 * tried and none could move.
 */
export function sweep(): Outcome {
  if (Atomics.load(i32, Fixed.Submitted) !== 0) drain(Atomics.exchange(i32, Fixed.Submitted, 0), admit);

  let best = Outcome.Waiting;
  let previous = 0;
  let deadline = 0;
  // Those that become active meanwhile wait for the next sweep, which keeps this one short.
  const last = i32[Fixed.LastActive];
  for (let op = i32[Fixed.FirstActive]; op !== 0; ) {
    const outcome = tryAdvance(op);
    const next = f64[op + Op.Next] | 0;
    if (outcome > best) best = outcome;
    if (outcome === Outcome.Finished) {
      if (previous === 0) i32[Fixed.FirstActive] = next;
      else f64[previous + Op.Next] = next;
      if (next === 0) i32[Fixed.LastActive] = previous;
      f64[op + Op.Serial] = 0;
      drain(f64[op + Op.Waiters] | 0, admit);
      push(Fixed.Completed, op);
    } else previous = op;
    op = op === last ? 0 : next;

    if (op === 0 || outcome === Outcome.Waiting) continue;
    const now = performance.now();
    deadline ||= now + SWEEP_MS;
    if (now < deadline) continue;
    startAfter(previous);
    break;
  }
  return best;
}
