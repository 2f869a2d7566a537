import { setTimeout as delay } from 'node:timers/promises';

/** A pause is this share of the time waited so far, so that lateness costs little and a long wait few attempts. */
const PAUSE_SHARE = 0.1;

/** Yields at once, and then again after ever longer pauses, until `signal` aborts. */
export async function* attempts(signal: AbortSignal, shortestMs = 1, longestMs = 50): AsyncGenerator<void> {
  const start = performance.now();
  while (!signal.aborted) {
    yield;
    const pause = Math.min(shortestMs + (performance.now() - start) * PAUSE_SHARE, longestMs);
    await delay(pause, undefined, { signal }).catch(() => {});
  }
}
