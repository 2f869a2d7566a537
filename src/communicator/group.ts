import { Direct } from '../engine/fixed.js';
import { CollectiveError } from '../errors/collective-error.js';
import { invalid } from '../errors/invalid.js';
import { PROMISE_PATIENCE_MS, runAtOnce, runsAtOnce } from './at-once.js';
import type { DeviceCall } from './devices.js';
import { afterTurn, holdsLoop } from './fairness.js';
import type { Operation } from './operation.js';
import { checkGroupOverlap } from './order.js';
import { Role } from './planner.js';
import { enqueue, keepMoving, waitFor } from './queue.js';

/** The calls made so far inside the outermost group. */
interface Group {
  readonly operations: Operation[];
  readonly onDevices: DeviceCall[];
  /** The first call that was refused. */
  refusal: unknown;
}

let current: Group | undefined;

export function openGroup(): Group | undefined {
  return current;
}

/** Runs `fn`, and starts what it called unless this group is inside another. */
function collectCalls(fn: () => unknown): Group {
  if (typeof fn !== 'function') throw invalid('fn', 'a function', fn);
  // Unlike `util.types`, the tag also gives away an async function that has been bound.
  if (Reflect.get(fn, Symbol.toStringTag) === 'AsyncFunction') {
    throw new CollectiveError(
      'InvalidUsage',
      'A group takes a function that is not async: its calls start only once it returns',
    );
  }
  const outer = current;
  const own: Group = { operations: [], onDevices: [], refusal: undefined };
  current = own;
  try {
    fn();
    checkGroupOverlap(own.operations);
    checkGroupOverlap(own.onDevices);
  } catch (cause) {
    const failure = { code: 'Aborted', message: 'Its group did not start', ranks: [], cause } as const;
    for (const operation of own.operations) operation.abandon(failure);
    for (const call of own.onDevices) call.settle(failure);
    throw cause;
  } finally {
    current = outer;
  }

  if (outer) {
    for (const call of own.onDevices) {
      call.position += outer.operations.length;
      outer.onDevices.push(call);
    }
    for (const operation of own.operations) outer.operations.push(operation);
    outer.refusal ??= own.refusal;
    return own;
  }
  // `fn` itself may have closed a communicator since it made the call.
  for (const operation of own.operations) if (operation.context.refusal) operation.abandon(operation.context.refusal);
  startAll(own);
  return own;
}

/** A group with more operations than this goes straight to the queue, so as not to hold the event loop. */
const MAX_AT_ONCE = 8;

const roleOf = ({ call }: Operation) => call.plan.role;

/** Among messages, sends go first, since peers may be waiting for them. None overlaps a receive. */
function inOrderOfNeed(operations: readonly Operation[]): readonly Operation[] {
  const ordered: Operation[] = [];
  for (const operation of operations) if (roleOf(operation) === Role.Send) ordered.push(operation);
  for (const operation of operations) if (roleOf(operation) === Role.Receive) ordered.push(operation);
  return ordered.length === operations.length ? ordered : operations;
}

/** Waiting for an operation is in vain if its peer needs one of the later ones first. */
function isWorthWaitingFor(operations: readonly Operation[], index: number): boolean {
  const { lane, call } = operations[index];
  for (let at = index + 1; at < operations.length; at++) {
    if (call.plan.role === Role.Receive ? roleOf(operations[at]) !== Role.Receive : operations[at].lane !== lane)
      return false;
  }
  return call.plan.role !== Role.Send;
}

/** Runs operations one by one for as long as each finishes straight away, and queues the rest. */
function startAtOnce(operations: readonly Operation[]): void {
  for (let index = 0; index < operations.length; index++) {
    const { context, call } = operations[index];
    if (!runsAtOnce(call)) return enqueue(operations.slice(index));
    const patience = isWorthWaitingFor(operations, index) ? PROMISE_PATIENCE_MS : 0;
    if (!runAtOnce(context, call, patience)) return enqueue(operations.slice(index), Direct.Record);
    operations[index].turn = call.plan.role === Role.Collective ? context.turn : 0;
    operations[index].finish();
  }
}

/** Each stream of a group waits for all of it, which only the queue can see to if there are several. */
function isLikeFirst({ settled, stream }: Operation, _index: number, all: Operation[]): boolean {
  return !settled && stream === all[0].stream;
}

/** Collectives take their turns in the order of the calls, wherever they run. */
function startAll({ operations, onDevices }: Group): void {
  if (onDevices.length === 0 && operations.length <= MAX_AT_ONCE && operations.every(isLikeFirst)) {
    return startAtOnce(inOrderOfNeed(operations));
  }
  let started = 0;
  const startUpTo = (end: number) => {
    if (end <= started) return;
    enqueue(operations.slice(started, end).filter(({ settled }) => !settled));
    started = end;
  };
  for (const call of onDevices) {
    if (call.context.refusal) call.settle(call.context.refusal);
    if (call.settled) continue;
    startUpTo(call.position);
    call.takeTurn();
  }
  startUpTo(operations.length);
  if (onDevices.length === 0) return;
  keepMoving();
  onDevices[0].context.device?.start(onDevices);
}

function reportFirstFailure({ refusal, operations, onDevices }: Group): void {
  if (refusal) throw refusal;
  // The others may only have followed from it.
  let first: Operation | undefined;
  for (const operation of operations) if (operation.failedAs < (first?.failedAs ?? Infinity)) first = operation;
  (first ?? onDevices.find(({ failure }) => failure))?.unwrap();
}

/**
 * Starts every operation that `fn` calls together, on any communicators. Resolves once all have ended, or rejects with
 * the first failure. If `fn` throws, none starts.
 * @example
 * await group(() => {
 *   comm.send(edge, next);
 *   comm.recv(halo, previous);
 * });
 */
export function group(fn: () => unknown): Promise<void> {
  const promise = run(fn);
  // A group inside another need not be awaited: the outer one reports its failures.
  const outer = current;
  if (outer) promise.catch(() => {});
  return promise;
}

async function run(fn: () => unknown): Promise<void> {
  let started: Group;
  try {
    started = collectCalls(fn);
  } catch (error) {
    if (current) current.refusal ??= error;
    throw error;
  }
  if (!current) keepMoving();
  for (const operation of started.operations) if (!operation.settled) await operation.ended();
  if (holdsLoop()) await afterTurn(undefined);
  for (const call of started.onDevices) if (!call.settled) await call.ended();
  reportFirstFailure(started);
}

/** The blocking form of {@link group}. Inside another group it only adds its calls to that one. */
export function groupSync(fn: () => unknown): void {
  const started = collectCalls(fn);
  if (current) return;
  started.onDevices[0]?.context.device?.waitFor(started.onDevices);
  for (const operation of started.operations) waitFor(operation);
  reportFirstFailure(started);
}
