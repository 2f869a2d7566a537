// The calling thread's side of sharing the engine with the progress thread.
import { isMainThread } from 'node:worker_threads';
import { memory, views } from '../memory/window.js';
import { startHelperThread } from '../os/helper-thread.js';
import { Neighbour } from '../transports/neighbour.js';
import { Fixed } from './fixed.js';
import { Owner, Resting, swapOwner } from './ownership.js';
import { listenForReports } from './results.js';
import { stopRinging } from './waiting.js';

const { i32 } = views;

/** Who hears from the progress thread. */
export const listener = { finished(): void {}, crashed(_error: Error): void {} };

let started = false;
let running = false;
let loaded: Promise<unknown> | undefined;

export function startProgressThread(): void {
  if (started) return;
  started = true;
  const program = new URL('./progress-thread.js', import.meta.url);
  // One that fails to load is reported to the operations that need it.
  const thread = startHelperThread('tsccl progress', program, { tscclWindow: memory }, (error) => {
    started = false;
    Atomics.store(i32, Fixed.Owner, Owner.Caller);
    listener.crashed(error);
  });
  loaded = thread.loaded.then((success) => {
    running = success;
  });
  listenForReports(thread.port, () => listener.finished());
}

/** A worker that is terminated runs no exit handler, so it has its progress thread load before it gets a rank. */
export async function loadAheadInWorker(): Promise<void> {
  if (isMainThread) return;
  startProgressThread();
  await loaded;
}

export function hasProgressThread(): boolean {
  return running;
}

/** Prepares the engine for one more endpoint, and returns what undoes that. */
export function attach(crowded: boolean): () => void {
  i32[Fixed.Self] = Neighbour.self.record;
  Atomics.add(i32, Fixed.Crowded, Number(crowded));
  return () => void Atomics.sub(i32, Fixed.Crowded, Number(crowded));
}

/** Takes the engine, or, if the progress thread is at work, has it look at what was submitted and returns false. */
export function tryTake(): boolean {
  for (;;) {
    const owner = Atomics.load(i32, Fixed.Owner);
    if (owner === Owner.Caller) return true;
    if (owner === Owner.ThreadWithMore || swapOwner(Owner.Thread, Owner.ThreadWithMore)) return false;
    if (swapOwner(Owner.Offered, Owner.Caller)) stopRinging();
  }
}

/** Takes the engine, waiting for the progress thread to end its sweep. */
export function take(): void {
  while (!tryTake()) {
    if (swapOwner(Owner.ThreadWithMore, Owner.Wanted)) Atomics.wait(i32, Fixed.Owner, Owner.Wanted);
  }
}

/** Leaves the engine to the progress thread. Unless `urgent`, it may take a tick to notice. */
export function offer(urgent: boolean): void {
  startProgressThread();
  Atomics.store(i32, Fixed.Owner, Owner.Offered);
  Atomics.add(i32, Fixed.Offers, 1);
  const resting = Atomics.load(i32, Fixed.Resting);
  if (!urgent && (resting & Resting.Ticking) !== 0) return;
  Atomics.notify(i32, Fixed.Offers);
  if ((resting & Resting.OnBell) !== 0) Neighbour.self.wake();
}
