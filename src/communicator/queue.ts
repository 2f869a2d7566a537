// This thread's unfinished operations: starting them, and getting them driven by one thread or the other.
import { listener, offer, take, tryTake } from '../engine/driver.js';
import { Outcome } from '../engine/fixed.js';
import { collect, isIdle, submit, sweep } from '../engine/scheduler.js';
import { askForRing, PATIENCE, sleep, spin, stopRinging } from '../engine/waiting.js';
import type { Operation } from './operation.js';
import { forgetOrder, sequence } from './order.js';
import { Role } from './planner.js';

/** How long a promise form may hold the event loop, in ms. */
export const HOLD_MS = 1;
/** How long it waits for peers once its caller is waiting too. Handing over costs a fair part of this. */
const AWAITED_PATIENCE_MS = 0.3;
/** How often operations that are waiting get looked at. */
const AUDIT_MS = 20;

/** By record. */
export const queued = new Map<number, Operation>();

/** Looks into operations that are not finishing. With `stalled`, nothing more can happen until the caller returns. */
export const auditor = { audit(_stalled?: Operation): void {} };

/** Also what keeps the process alive while work is pending. */
let timer: NodeJS.Timeout | undefined;
let resuming = false;

function retire(record: number): void {
  const operation = queued.get(record) as Operation;
  queued.delete(record);
  if (queued.size === 0) timer?.unref();
  forgetOrder(operation);
  operation.retire();
}

export function retireFinished(): void {
  collect(retire);
}

listener.finished = retireFinished;

function tick(): void {
  retireFinished();
  if (queued.size > 0) return auditor.audit();
  clearInterval(timer);
  timer = undefined;
}

/**
 * Queues operations that start together.
 * @param begun The record in which the only operation has already taken its turn and run some way, or 0.
 */
export function enqueue(operations: readonly Operation[], begun = 0): void {
  sequence(operations, (operation, after) => {
    const { context } = operation;
    if (operation.call.plan.role === Role.Collective) operation.turn = begun === 0 ? ++context.turn : context.turn;
    operation.write(after, begun);
    queued.set(operation.record, operation);
    context.pending.add(operation);
    submit(operation.record);
  });
  timer ??= setInterval(tick, AUDIT_MS);
  if (queued.size > 0) timer.ref();
}

/** Drives until the queue is empty, the peers are slow, or the time is up. Says whether the queue is empty. */
function driveFor(patience: number, limit: number): boolean {
  const end = performance.now() + limit;
  let left = limit;
  while (spin(sweep, 0, patience, left)) {
    retireFinished();
    if (isIdle()) return true;
    left = end - performance.now();
    if (left <= 0) break;
  }
  return isIdle();
}

/** Runs once the caller has awaited, when it would otherwise sit idle while another thread is woken. */
function resume(): void {
  resuming = false;
  if (queued.size === 0 || !tryTake()) return;
  const alone = queued.values().next().value?.context.inThread;
  if (!driveFor(alone ? 0 : AWAITED_PATIENCE_MS, HOLD_MS / 2)) offer(true);
}

/** Sees that what is queued gets driven, without waiting for it. */
export function keepMoving(): void {
  if (queued.size === 0 || !tryTake() || driveFor(0, 0)) return;
  // The caller may go on computing, or may be about to make the very call that this one needs.
  offer(false);
  if (!resuming) queueMicrotask(resume);
  resuming = true;
}

let holds = 0;

/** Runs an action that looks into records or changes them, with the engine at rest and up to date. */
export function withEngine<T>(action: () => T): T {
  if (holds++ === 0) {
    take();
    sweep();
    retireFinished();
  }
  try {
    return action();
  } finally {
    if (--holds === 0) keepMoving();
  }
}

/** Blocks until an operation has settled, driving all the others too. */
export function waitFor(operation: Operation): void {
  withEngine(() => {
    let patience = PATIENCE;
    let auditAt = performance.now() + AUDIT_MS;
    while (!operation.settled) {
      const alone = operation.context.inThread;
      let moved = spin(sweep, 0, alone ? 0 : patience, AUDIT_MS);
      if (!moved) {
        askForRing();
        moved = sweep() !== Outcome.Waiting;
        if (!moved && alone) auditor.audit(operation);
        else if (!moved) moved = sleep(AUDIT_MS);
        stopRinging();
      }
      patience = moved ? PATIENCE : 0;
      retireFinished();
      if (!operation.settled && performance.now() >= auditAt) {
        auditor.audit();
        auditAt = performance.now() + AUDIT_MS;
      }
    }
  });
}
