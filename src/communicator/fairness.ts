// Operations that finish at once resolve without the event loop, so a loop that awaits them would starve timers,
// signals and I/O for as long as it ran. Now and then one of them waits for the loop to turn, which costs
// every rank some tens of microseconds.
import { performance } from 'node:perf_hooks';

export { setImmediate as afterTurn } from 'node:timers/promises';

const TURN_MS = 5;
/** Operations come fast if a stride of them takes less than this. */
const STRIDE_MS = 0.25;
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
  stride = now - checkedAt < STRIDE_MS ? Math.min(2 * stride, MAX_STRIDE) : 1;
  countdown = stride;
  checkedAt = now;
  if (heldSince !== 0) return now - heldSince >= TURN_MS;
  heldSince = now;
  setImmediate(turned);
  return false;
}
