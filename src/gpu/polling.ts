// Devices report by writing words on the host, so this thread polls while anything is unfinished.
import { auditor, keepMoving, retireFinished } from '../communicator/queue.js';
import { yieldCore } from '../os/cores.js';

export interface Watched {
  /** Acts on what has happened, and says whether anything is still to come. */
  poll(): boolean;
  /** Looks into what is taking long. */
  audit(now: number): void;
}

const AUDIT_MS = 20;
/** For this long after new work it polls without pause, and then once a millisecond. */
const EAGER_MS = 5;

const watched = new Set<Watched>();
const chores: (() => void)[] = [];
const pause = new Int32Array(new SharedArrayBuffer(4));
let timer: NodeJS.Timeout | undefined;
let ticking = false;
let fresh = false;
let eagerUntil = 0;
let auditAt = 0;
let guards = 0;

function isQuiet(): boolean {
  return watched.size === 0 && guards === 0;
}

/** Polls everything once. Says whether to do so again without a pause. */
function pollAll(blocking: boolean): boolean {
  for (const item of watched) if (!item.poll()) watched.delete(item);
  const now = performance.now();
  if (fresh) eagerUntil = now + EAGER_MS;
  fresh = false;
  if (now >= auditAt && watched.size > 0) {
    auditAt = now + AUDIT_MS;
    for (const item of watched) item.audit(now);
    // The host's own timer cannot run either.
    if (blocking) auditor.audit(false);
  }
  while (chores.length > 0 && isQuiet()) chores.shift()?.();
  return now < eagerUntil;
}

function tick(): void {
  timer = undefined;
  const eager = pollAll(false);
  ticking = watched.size > 0;
  if (ticking && eager) setImmediate(tick);
  else if (ticking) timer = setTimeout(tick, 1);
}

/** Also keeps the process alive meanwhile. */
export function watch(item: Watched): void {
  watched.add(item);
  fresh = true;
  if (ticking && timer === undefined) return;
  clearTimeout(timer);
  timer = undefined;
  ticking = true;
  setImmediate(tick);
}

/** Runs an action at the next poll. */
export function soon(action: () => void): void {
  const once: Watched = {
    poll() {
      watched.delete(once);
      action();
      return false;
    },
    audit() {},
  };
  watch(once);
}

export function blockUntil(condition: () => boolean): void {
  for (let polls = 1; ; polls++) {
    keepMoving();
    retireFinished();
    const eager = pollAll(true);
    if (condition()) return;
    if (!eager) Atomics.wait(pause, 0, 0, 0.1);
    else if (polls % 64 === 0) yieldCore();
  }
}

/**
 * Runs a driver call that waits for the whole device, once no kernel on it can be waiting for this thread: nothing
 * of its own is unfinished, and no other thread has ranks of its communicators.
 */
export function whenQuiet(chore: () => void): void {
  if (isQuiet()) chore();
  else chores.push(chore);
}

/** Notes that another thread's kernels may wait for this one, until the returned function is called. */
export function guardDevice(): () => void {
  guards++;
  return () => void guards--;
}
