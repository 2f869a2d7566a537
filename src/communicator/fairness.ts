// Operations that finish at once resolve without the event loop, so a loop that awaits them would starve timers,
// signals and I/O for as long as it ran. Every millisecond or so, one of them waits for the loop to turn.
import { performance } from 'node:perf_hooks';
import { setImmediate as nextTurn } from 'node:timers/promises';

const HOLD_MS = 1;
/** A prime, so that in a loop of several calls the wait does not always fall on one that nobody awaits. */
const MAX_STRIDE = 61;

let heldSince = 0;
let checkedAt = 0;
/** The clock costs a good part of a small operation, so it is read less often while they come fast. */
let stride = 1;
let countdown = 1;

function turned(): void {
  heldSince = 0;
}

export function holdsLoop(): boolean {
  if (--countdown > 0) return false;
  const now = performance.now();
  stride = now - checkedAt < HOLD_MS / 8 ? Math.min(2 * stride, MAX_STRIDE) : 1;
  countdown = stride;
  checkedAt = now;
  if (heldSince !== 0) return now - heldSince >= HOLD_MS;
  heldSince = now;
  setImmediate(turned);
  return false;
}

export function afterTurn<T>(value: T): Promise<T> {
  return nextTurn(value);
}
