// How either thread waits for peers: spin briefly, yield the core, and at last sleep on the bell.
import { performance } from 'node:perf_hooks';
import { views } from '../memory/window.js';
import { awaitRing, silence } from '../os/bell.js';
import { yieldCore } from '../os/cores.js';
import { Near } from '../transports/layout.js';
import { Fixed, Outcome } from './fixed.js';

const { i32, f64 } = views;

/** How long to go on polling without progress before sleeping, in ms. */
export const PATIENCE = 1;
const SPIN_MS = 0.03;
/** Reading the clock costs as much as a poll, and most waits end before the first reading. */
const POLLS_PER_READING = 24;

/**
 * Polls until something finishes, which returns true, or nothing has moved for `patience` ms, or `limit` ms have passed.
 */
export function spin(poll: (op: number) => Outcome, op: number, patience: number, limit: number): boolean {
  // With more ranks than cores, the rank that we wait for may need this core.
  const crowded = i32[Fixed.Crowded] !== 0;
  let start = 0;
  let idleSince = 0;
  let moves = 0;
  for (let polls = 1; ; polls++) {
    const outcome = poll(op);
    if (outcome === Outcome.Finished) return true;
    if (outcome === Outcome.Moved) idleSince = 0;
    if (outcome === Outcome.Moved ? ++moves <= 2 : !crowded && patience > 0 && polls % POLLS_PER_READING !== 0)
      continue;

    const now = performance.now();
    start ||= now;
    if (now - start >= limit) return false;
    if (outcome === Outcome.Moved) continue;
    idleSince ||= now;
    if (now - idleSince >= patience) return false;
    if (crowded || now - idleSince > SPIN_MS) yieldCore();
  }
}

function self(cell: Near): number {
  return f64[i32[Fixed.Self] + cell] | 0;
}

/** Asks peers to ring. Look for work once more before sleeping: a message sent just now did not ring. */
export function askForRing(): void {
  silence(self(Near.Bell));
  Atomics.store(i32, self(Near.Asleep) / 4, 1);
}

export function stopRinging(): void {
  if (Atomics.load(i32, self(Near.Asleep) / 4) !== 0) Atomics.store(i32, self(Near.Asleep) / 4, 0);
}

/** Says whether the bell rang. The limit is short, because nothing can terminate a thread while it is in here. */
export function sleep(ms: number): boolean {
  return awaitRing(self(Near.Bell), ms);
}
