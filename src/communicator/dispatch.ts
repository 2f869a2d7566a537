// Takes a call from its arguments to its result, in either form.
import { Direct } from '../engine/fixed.js';
import { PATIENCE } from '../engine/waiting.js';
import { CollectiveError } from '../errors/collective-error.js';
import type { Options } from './arguments.js';
import { PROMISE_PATIENCE_MS, runAtOnce, runsAtOnce } from './at-once.js';
import { refused } from './blocks.js';
import type { Call } from './call.js';
import { type Context, errorOf } from './context.js';
import { afterTurn, holdsLoop } from './fairness.js';
import { openGroup } from './group.js';
import { logCall } from './log-lines.js';
import { Operation } from './operation.js';
import { Role } from './planner.js';
import { enqueue, keepMoving, waitFor } from './queue.js';
import { keepForRepeating, repeated } from './repeat.js';
import { watchSignal } from './signals.js';
import { Stream, stateOf } from './stream.js';

/** Checks a call's arguments and plans it, without doing anything. */
export type Prepare = (context: Context, data: unknown, options: unknown, peer?: unknown) => Call;

const DONE = Promise.resolve();

/** The last send was made with something pending: this program calls `recv` first, so waiting in it is in vain. */
let sendsLater = false;

/** A collective that is refused uses up its turn, so that the other ranks' call cannot pair with a later one. */
export function refuse(context: Context, role: Role, error: unknown): CollectiveError {
  if (role === Role.Collective) {
    const call = refused(context);
    const group = openGroup();
    if (group) group.operations.push(new Operation(context, call));
    else if (!runsAtOnce(call) || !runAtOnce(context, call, 0)) {
      enqueue([new Operation(context, call)], runsAtOnce(call) ? Direct.Record : 0);
      keepMoving();
    }
  }
  if (error instanceof CollectiveError) return error;
  // Such as an output too large to allocate, or a getter that throws.
  return new CollectiveError('InvalidArgument', `The call was refused: ${String(error)}`, { cause: error });
}

function prepareCall(
  context: Context,
  role: Role,
  prepare: Prepare,
  data: unknown,
  options: unknown,
  peer: unknown,
): Call {
  if (context.refusal !== undefined) throw errorOf(context.refusal);
  try {
    return repeated(context, prepare, data, options, peer) ?? prepareAnew(context, prepare, data, options, peer);
  } catch (error) {
    throw refuse(context, role, error);
  }
}

function prepareAnew(context: Context, prepare: Prepare, data: unknown, options: unknown, peer: unknown): Call {
  const call = prepare(context, data, options, peer);
  if (context.watched) logCall(context, call);
  else keepForRepeating(context, prepare, data, call, options, peer);
  return call;
}

export function callSync<T>(
  context: Context,
  role: Role,
  prepare: Prepare,
  data: unknown,
  options: unknown,
  peer?: unknown,
): T {
  if (openGroup() !== undefined) {
    throw new CollectiveError(
      'InvalidUsage',
      'A Sync call cannot be in a group; use the promise form inside groupSync()',
    );
  }
  if (context.device?.takes(data, options)) {
    const call = context.device.call(role, prepare, data, options, peer);
    context.device.waitFor([call]);
    return call.unwrap() as T;
  }
  const call = prepareCall(context, role, prepare, data, options, peer);
  if (!runsAtOnce(call)) return finishInQueue(context, call, 0);
  return runAtOnce(context, call, PATIENCE) ? (call.value() as T) : finishInQueue(context, call, Direct.Record);
}

function finishInQueue<T>(context: Context, call: Call, begun: number): T {
  const operation = new Operation(context, call);
  enqueue([operation], begun);
  waitFor(operation);
  return operation.unwrap() as T;
}

function rejection(error: unknown, options: unknown): Promise<unknown> {
  const stream = (options as { stream?: unknown } | undefined)?.stream;
  const group = openGroup();
  if (group) group.refusal ??= error;
  if (stream instanceof Stream) stateOf(stream).failure ??= () => error;
  const promise = Promise.reject(error);
  // A stream or a group reports its operations' failures, so their own promises need not be awaited.
  if (group || stream instanceof Stream) promise.catch(() => {});
  return promise;
}

function defer(operation: Operation, begun: number): Promise<unknown> {
  const { signal, stream } = operation.call.options;
  const group = openGroup();
  if (signal) watchSignal(operation, signal);
  if (stream) {
    operation.whenSettled(() => {
      const { failure } = operation;
      if (failure) stateOf(stream).failure ??= () => errorOf(failure);
    });
  }
  if (group) group.operations.push(operation);
  else {
    enqueue([operation], begun);
    keepMoving();
  }
  return group || stream ? operation.quietOutcome() : operation.outcome();
}

function resolved(call: Call): Promise<unknown> {
  const { output } = call;
  const result = call.value();
  if (holdsLoop()) return afterTurn(result);
  if (result === undefined) return DONE;
  if (result !== output?.array) return Promise.resolve(result);
  output.resolved ??= Promise.resolve(result);
  return output.resolved;
}

function startAsync<T>(context: Context, call: Call): Promise<T> {
  const { role } = call.plan;
  if (role === Role.Send) sendsLater = !runsAtOnce(call);
  if (!runsAtOnce(call) || openGroup() !== undefined) return defer(new Operation(context, call), 0) as Promise<T>;
  // The receiver may be in a send of its own.
  const patience = role === Role.Send || (role === Role.Receive && sendsLater) ? 0 : PROMISE_PATIENCE_MS;
  const finished = runAtOnce(context, call, patience);
  return (finished ? resolved(call) : defer(new Operation(context, call), Direct.Record)) as Promise<T>;
}

export function callAsync<T>(
  context: Context,
  role: Role,
  prepare: Prepare,
  data: unknown,
  options: unknown,
  peer?: unknown,
): Promise<T> {
  try {
    if (context.device?.takes(data, options)) {
      const quiet = openGroup() !== undefined || (options as Options | undefined)?.stream !== undefined;
      return context.device.call(role, prepare, data, options, peer).outcome(quiet) as Promise<T>;
    }
    return startAsync(context, prepareCall(context, role, prepare, data, options, peer));
  } catch (error) {
    return rejection(error, options) as Promise<T>;
  }
}
