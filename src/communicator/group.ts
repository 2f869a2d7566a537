import { CollectiveError } from '../errors/collective-error.js';
import { invalid } from '../errors/invalid.js';
import type { Operation } from './operation.js';
import { checkGroupOverlap } from './order.js';
import { enqueue, keepMoving, waitFor } from './queue.js';

/** The calls made so far inside the outermost group. */
interface Group {
  readonly operations: Operation[];
  /** The first call that was refused. */
  refusal: unknown;
  /** The first operation to fail; others may only have followed from it. */
  failed?: Operation;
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
  const own: Group = { operations: [], refusal: undefined };
  current = own;
  try {
    fn();
    checkGroupOverlap(own.operations);
  } catch (cause) {
    const failure = { code: 'Aborted', message: 'Its group did not start', ranks: [], cause } as const;
    for (const operation of own.operations) operation.abandon(failure);
    throw cause;
  } finally {
    current = outer;
  }

  for (const operation of own.operations) {
    operation.whenSettled(() => {
      if (operation.failure) own.failed ??= operation;
    });
  }
  if (outer) {
    for (const operation of own.operations) outer.operations.push(operation);
    outer.refusal ??= own.refusal;
    return own;
  }
  // `fn` itself may have closed a communicator since it made the call.
  for (const operation of own.operations) if (operation.context.refusal) operation.abandon(operation.context.refusal);
  enqueue(own.operations.filter(({ settled }) => !settled));
  return own;
}

function reportFirstFailure({ refusal, failed }: Group): void {
  if (refusal) throw refusal;
  failed?.unwrap();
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
  await Promise.allSettled(started.operations.map((operation) => operation.outcome()));
  reportFirstFailure(started);
}

/** The blocking form of {@link group}. Inside another group it only adds its calls to that one. */
export function groupSync(fn: () => unknown): void {
  const started = collectCalls(fn);
  if (current) return;
  for (const operation of started.operations) waitFor(operation);
  reportFirstFailure(started);
}
