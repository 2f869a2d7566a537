// The calling thread's side of sharing the engine with the progress thread.
import { once } from 'node:events';
import { isMainThread, type MessagePort } from 'node:worker_threads';
import { memory, views } from '../memory/window.js';
import { type Helper, planHelper, startHelper } from '../os/helper-thread.js';
import { Neighbour } from '../transports/neighbour.js';
import { Fixed } from './fixed.js';
import { Owner, Resting, swapOwner } from './ownership.js';
import { expectResultsOn } from './results.js';
import { stopRinging } from './waiting.js';

const { i32 } = views;

/** Who hears from the progress thread. */
export const listener = { finished(): void {}, crashed(_error: Error): void {} };

let started = false;
let running = false;
let toProgress: MessagePort | undefined;
let loaded: Promise<unknown> | undefined;

function startProgressThread(): void {
  if (started) return;
  started = true;
  const program = new URL('./progress-thread.js', import.meta.url);
  const [helper, port] = planHelper('tsccl progress', program, { tscclWindow: memory });
  const worker = startHelper(helper).on('error', (error) => {
    started = false;
    Atomics.store(i32, Fixed.Owner, Owner.Caller);
    listener.crashed(error);
  });
  // Its first message says that it has loaded, and the others that there is something to look at.
  worker.on('message', () => {
    running = true;
    Atomics.store(i32, Fixed.Reported, 0);
    listener.finished();
  });
  // One that fails to load is reported to the operations that need it.
  loaded = once(worker, 'message').then(
    () => worker.unref(),
    () => {},
  );
  // Listening to a worker keeps the process alive again, which only a worker that awaits it should.
  if (isMainThread) worker.unref();
  toProgress = port;
  expectResultsOn(port);
}

/**
 * Starts a thread that holds descriptors which the executor uses. Terminating a worker closes those, and their numbers
 * may be given out again at once. So there it is a child of the progress thread, which is then stopped before it.
 */
export function startBesideEngine(helper: Helper): void {
  if (isMainThread) return void startHelper(helper).on('error', () => {});
  startProgressThread();
  toProgress?.postMessage(helper, [helper.workerData.tscclPort]);
  Atomics.store(i32, Fixed.Errand, 1);
  Atomics.add(i32, Fixed.Offers, 1);
  Atomics.notify(i32, Fixed.Offers);
}

/** A worker that is terminated runs no exit handler, so it has its progress thread load before it gets a rank. */
export async function loadAheadInWorker(): Promise<void> {
  if (isMainThread) return;
  startProgressThread();
  await loaded;
}

/** A script that ends sooner than this need not pay for the progress thread. */
const START_AFTER_MS = 100;

/** Has the thread ready before a long job needs it. */
export function startProgressThreadSoon(): void {
  if (!started) setTimeout(startProgressThread, START_AFTER_MS).unref();
}

/** Starting the progress thread costs more than this many ms, so calls wait that long in all before one does it. */
let grace = 8;

/** How long a call that cannot finish should wait before the engine is offered. */
export function takeGrace(): number {
  if (started || grace < 1) return 0;
  grace /= 2;
  return grace;
}

export function hasProgressThread(): boolean {
  return running;
}

/** Prepares the engine for one more endpoint, and returns what undoes that. */
export function attach(crowded: boolean, rationed: boolean): () => void {
  i32[Fixed.Self] = Neighbour.self.record;
  const count = (change: number) => {
    if (crowded) Atomics.add(i32, Fixed.Crowded, change);
    if (rationed) Atomics.add(i32, Fixed.Rationed, change);
  };
  count(1);
  return () => count(-1);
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
