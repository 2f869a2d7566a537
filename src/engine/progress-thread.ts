// The progress thread's program: it drives pending operations while the caller's own JavaScript runs.
import { parentPort, receiveMessageOnPort, workerData } from 'node:worker_threads';
import { views } from '../memory/window.js';
import { startHelper } from '../os/helper-thread.js';
import { Fixed, Outcome } from './fixed.js';
import { Owner, Resting, swapOwner } from './ownership.js';
import { isIdle, sweep } from './scheduler.js';
import { askForRing, PATIENCE, sleep, spin, stopRinging } from './waiting.js';

const { i32 } = views;

const TICK_MS = 2;
/** It stops ticking after this many ticks without a new offer. */
const TICKS = 25;
const SLEEP_MS = 100;

function sweepUnlessWanted(): Outcome {
  if (Atomics.load(i32, Fixed.Owner) === Owner.Wanted) return Outcome.Finished;
  const outcome = sweep();
  return isIdle() ? Outcome.Finished : outcome;
}

/** One report stands for everything that finishes until the caller has read it. */
function report(): void {
  if (Atomics.exchange(i32, Fixed.Reported, 1) === 0) parentPort?.postMessage(null);
}

/** Works until an operation finishes, or returns false with nothing to do and the peers asked to ring. */
function work(patience: number): boolean {
  stopRinging();
  if (spin(sweepUnlessWanted, 0, patience, Infinity)) return true;
  askForRing();
  return sweep() !== Outcome.Waiting;
}

/** Drives until there is nothing to do for now, and says whether operations are left waiting for peers. */
function drive(firstPatience: number): boolean {
  for (let patience = firstPatience; ; patience = PATIENCE) {
    swapOwner(Owner.ThreadWithMore, Owner.Thread);
    const busy = work(patience);
    const idle = isIdle();
    // Let go before reporting, so that the caller's next call finds the engine free.
    const released = idle ? swapOwner(Owner.Thread, Owner.Caller) : !busy && swapOwner(Owner.Thread, Owner.Offered);
    const wanted = !released && swapOwner(Owner.Wanted, Owner.Caller);
    if (wanted) Atomics.notify(i32, Fixed.Owner);
    if (Atomics.load(i32, Fixed.Completed) !== 0) report();
    if (released || wanted) return released && !idle;
  }
}

export function run(): never {
  let seen = 0;
  let ticks = 0;
  let rang = false;
  for (;;) {
    const offers = Atomics.load(i32, Fixed.Offers);
    if (Atomics.exchange(i32, Fixed.Errand, 0) !== 0) startHelper(receiveMessageOnPort(workerData.tscclPort)?.message);
    const fresh = offers !== seen;
    seen = offers;
    ticks = fresh ? TICKS : Math.max(0, ticks - 1);
    const waiting = swapOwner(Owner.Offered, Owner.Thread) && drive(fresh || rang ? PATIENCE : 0);

    Atomics.store(
      i32,
      Fixed.Resting,
      (waiting ? Resting.OnBell : Resting.OnOffers) | (ticks > 0 ? Resting.Ticking : 0),
    );
    rang = false;
    if (!waiting) Atomics.wait(i32, Fixed.Offers, seen, ticks > 0 ? TICK_MS : Infinity);
    else if (Atomics.load(i32, Fixed.Offers) === seen) rang = sleep(ticks > 0 ? TICK_MS : SLEEP_MS);
    // After a long wait the caller seldom looks, and the ring may be for a failure.
    if (rang && ticks === 0) report();
  }
}
