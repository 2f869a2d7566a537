// This thread's unfinished operations: starting them, and getting them driven by one thread or the other.
import { performance } from 'node:perf_hooks';
import { hasProgressThread, listener, offer, take, takeGrace, tryTake } from '../engine/driver.js';
import { tryAdvance } from '../engine/executor.js';
import { Outcome } from '../engine/fixed.js';
import { clear, collect, isActive, isIdle, submit, sweep } from '../engine/scheduler.js';
import { askForRing, PATIENCE, sleep, spin, stopRinging } from '../engine/waiting.js';
import type { Verdict } from '../health/verdict.js';
import type { Operation, Ticket } from './operation.js';
import { forgetOrder, resequence, sequence } from './order.js';
import { Role } from './planner.js';

/** How long a promise form may hold the event loop, in ms. */
export const HOLD_MS = 1;
/** How long it waits for peers once its caller is waiting too. Handing over costs a fair part of this. */
const AWAITED_PATIENCE_MS = 0.3;
/** How often operations that are waiting get looked at: at first, and once nothing has happened for a while. */
export const AUDIT_MS = 20;
const MAX_AUDIT_MS = 200;
/** Sockets between this thread's own ranks have nothing more to bring once they have been still for this long. */
const SOCKETS_STILL_MS = 3000;

/** By record. */
export const queued = new Map<number, Operation>();

/**
 * Looks into operations that are not finishing, and gives their next deadline.
 * It is `final` when nothing more can happen until the caller returns.
 */
export const auditor = {
  audit: (_final: boolean) => Infinity,
  refuse(_stalled: Operation): void {},
  stirred(): void {},
};

/** Also what keeps the process alive while work is pending. */
let timer: NodeJS.Timeout | undefined;
let pause = AUDIT_MS;
let resuming = false;
/** Operations have been abandoned, and others may still be waiting on their account. */
let untidy = false;

function audit(): void {
  const due = auditor.audit(false) - performance.now();
  pause = Math.max(Math.min(2 * pause, MAX_AUDIT_MS, due), AUDIT_MS);
}

function tickSoon(): void {
  clearTimeout(timer);
  timer = setTimeout(tick, pause);
}

/** Something has started or ended, or a peer has rung. */
function hasten(): void {
  if (pause === AUDIT_MS) return;
  pause = AUDIT_MS;
  if (timer) tickSoon();
}

function stir(): void {
  auditor.stirred();
  hasten();
}

function retire(record: number): void {
  const operation = queued.get(record) as Operation;
  queued.delete(record);
  stir();
  if (queued.size === 0) timer?.unref();
  forgetOrder(operation);
  operation.retire();
}

export function retireFinished(): void {
  collect(retire);
}

listener.finished = () => {
  if (queued.size > 0) hasten();
  retireFinished();
};

function start(operation: Operation, begun: number): void {
  operation.write(begun);
  queued.set(operation.record, operation);
  submit(operation.record);
}

/** Whether an operation has its turn and cannot move. The caller must hold the engine. */
export function isStuck(operation: Operation): boolean {
  return !operation.settled && isActive(operation.record) && tryAdvance(operation.record) === Outcome.Waiting;
}

/** Settles a queued operation as failed. The caller must hold the engine. */
export function abandon(operation: Operation, failure: Verdict): void {
  if (!operation.settled) operation.context.trace?.failed(operation.record, failure);
  operation.abandon(failure);
  untidy = true;
}

/**
 * An operation that was abandoned while it waited would pass its wait on to those behind it. Undoing that means
 * queueing everything again, so it is done now and then, for all of them at once.
 */
function tidy(): void {
  if (!untidy) return;
  untidy = false;
  withEngine(() => {
    sweep();
    retireFinished();
    const operations = [...queued.values()];
    if (!operations.some(({ settled }) => settled)) return;
    queued.clear();
    clear();
    resequence(operations, (operation) => start(operation, operation.record));
  });
}

function tick(): void {
  tidy();
  retireFinished();
  if (queued.size > 0) audit();
  clearTimeout(timer);
  timer = undefined;
  if (queued.size > 0) tickSoon();
}

/**
 * Queues operations that start together.
 * @param begun The record in which the first operation has already taken its turn and run some way, or 0.
 */
export function enqueue(operations: readonly Operation[], begun = 0): void {
  const now = performance.now();
  sequence(operations, (operation) => {
    const { context } = operation;
    operation.startedAt = now;
    const from = operation === operations[0] ? begun : 0;
    if (operation.call.plan.role === Role.Collective) operation.turn = from === 0 ? ++context.turn : context.turn;
    start(operation, from);
    context.pending.add(operation);
  });
  stir();
  timer ??= setTimeout(tick, pause);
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

/** Whether the oldest operation can only be waiting for this thread's own calls. */
function isAlone(): boolean {
  return queued.values().next().value?.context.inThread === true;
}

/** Runs once the caller has awaited, when it would otherwise sit idle while another thread is woken. */
function resume(): void {
  resuming = false;
  if (queued.size === 0 || !tryTake()) return;
  if (driveFor(isAlone() ? 0 : AWAITED_PATIENCE_MS, HOLD_MS / 2)) return;
  offer(true);
  // A job's first calls need not wait for that thread to load.
  if (!hasProgressThread()) setTimeout(resume, 1).unref();
}

/** Sees that what is queued gets driven, without waiting for it. */
export function keepMoving(): void {
  if (queued.size === 0 || !tryTake()) return;
  const grace = hasProgressThread() || isAlone() ? 0 : takeGrace();
  if (driveFor(grace, grace)) return;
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

/** Whether an operation among this thread's own ranks is behind one that needs ranks elsewhere. */
function waitsOnOutsiders(): boolean {
  const isOutside = ({ operation }: Ticket) => operation?.context.allInThread === false;
  return [...queued.values()].some(({ context, after }) => context.allInThread && after.some(isOutside));
}

/** Nothing can move and nobody else can help, unless an audit clears the way. */
function breakStall(operation: Operation): void {
  auditor.audit(true);
  if (!untidy && !operation.settled) auditor.refuse(operation);
}

let blockedIn: Operation | undefined;

/** The `Sync` call that this thread is in, if any. */
export function blockingCall(): Operation | undefined {
  return blockedIn?.settled ? undefined : blockedIn;
}

/** Blocks until an operation has settled, driving all the others too. */
export function waitFor(operation: Operation): void {
  if (operation.settled && queued.size === 0) return;
  blockedIn = operation;
  withEngine(() => {
    let patience = PATIENCE;
    let movedAt = performance.now();
    let auditAt = performance.now() + AUDIT_MS;
    while (!operation.settled) {
      tidy();
      const alone = operation.context.inThread;
      let moved = spin(sweep, 0, alone ? 0 : patience, AUDIT_MS);
      if (!moved) {
        askForRing();
        moved = sweep() !== Outcome.Waiting;
        const still = alone || (operation.context.allInThread && performance.now() - movedAt > SOCKETS_STILL_MS);
        if (!moved && still && !waitsOnOutsiders()) breakStall(operation);
        else if (!moved) moved = sleep(Math.max(Math.ceil(auditAt - performance.now()), 0));
        stopRinging();
      }
      patience = moved ? PATIENCE : 0;
      if (moved) {
        movedAt = performance.now();
        auditAt = Math.min(auditAt, movedAt + AUDIT_MS);
      }
      retireFinished();
      if (!operation.settled && performance.now() >= auditAt) {
        audit();
        auditAt = performance.now() + pause;
      }
    }
  });
  blockedIn = undefined;
}
