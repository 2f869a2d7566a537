// How either thread waits for peers: spin briefly, yield the core, and at last sleep on the bell and the sockets.
import { performance } from 'node:perf_hooks';
import { base, views } from '../memory/window.js';
import { awaitReady, POLLIN, silence } from '../os/bell.js';
import { yieldCore } from '../os/cores.js';
import { Near } from '../transports/layout.js';
import { noteCore } from './executor.js';
import { Fixed, Outcome, Scratch } from './fixed.js';

const { i32, f64 } = views;

/** How long to go on polling without progress before sleeping, in ms. */
export const PATIENCE = 1;
const SPIN_MS = 0.03;
/**
 * Yielding does nothing for a rank in another control group or session, so with too few cores a thread also sleeps once
 * it has used this much time of its own. A look that took longer than `LOOK_MS` has let another thread run.
 */
const MAX_WASTED_MS = 0.06;
const LOOK_MS = 0.005;

function letOthersRun(): void {
  yieldCore();
  noteCore();
}

/**
 * Polls until something finishes, which returns true, or nothing has moved for `patience` ms, or `limit` ms have passed.
 * @param polls Passed to `poll`: how long the executor may wait by itself.
 */
export function spin(poll: (polls: number) => Outcome, polls: number, patience: number, limit: number): boolean {
  let outcome = poll(polls);
  if (outcome === Outcome.Finished) return true;
  const start = performance.now();
  let wasted = 0;
  for (let now = start, before = start, idleSince = start; now - start < limit; before = now, now = performance.now()) {
    if (outcome === Outcome.Moved) {
      idleSince = now;
      wasted = 0;
    } else if (now - idleSince >= patience) return false;
    else if (i32[Fixed.Crowded] !== 0 || i32[Fixed.Rationed] !== 0) {
      // The rank that we wait for may need this core, or this quota.
      wasted += Math.min(now - before, LOOK_MS);
      if (wasted >= MAX_WASTED_MS) return false;
      letOthersRun();
    } else if (now - idleSince > SPIN_MS) letOthersRun();
    outcome = poll(polls);
    if (outcome === Outcome.Finished) return true;
  }
  return false;
}

function self(cell: Near): number {
  return f64[i32[Fixed.Self] + cell] | 0;
}

/**
 * Asks peers to ring. Look for work once more before sleeping: a message sent just now did not ring, and that look
 * lists the sockets to wait for.
 */
export function askForRing(): void {
  silence(self(Near.Bell));
  i32[Fixed.Watched] = 0;
  Atomics.store(i32, self(Near.Asleep) / 4, 1);
}

export function stopRinging(): void {
  if (Atomics.load(i32, self(Near.Asleep) / 4) !== 0) Atomics.store(i32, self(Near.Asleep) / 4, 0);
}

/** Says whether the bell rang or a socket is ready. The limit is short, because nothing can terminate a thread while it is in here. */
export function sleep(ms: number): boolean {
  f64[self(Near.Pulse) / 8] = Date.now();
  i32[Scratch.Polls / 4] = self(Near.Bell);
  i32[Scratch.Polls / 4 + 1] = POLLIN;
  return awaitReady(base + Scratch.Polls, 1 + i32[Fixed.Watched], ms);
}
