// The ways in which a communicator ends: destroy, abort, and the exit of its thread.

import { writeSync } from 'node:fs';
import { isMainThread } from 'node:worker_threads';
import { take } from '../engine/driver.js';
import { sweep } from '../engine/scheduler.js';
import { show } from '../errors/invalid.js';
import { dispute, disputedTurn } from '../health/mismatch.js';
import { announceLeaving } from '../health/presence.js';
import { publish, published, type Verdict } from '../health/verdict.js';
import { Subsystem } from '../log/logger.js';
import { outwaitNetwork } from '../network/channel.js';
import { guardExit } from '../os/exit.js';
import { finishTraces } from '../trace/channel.js';
import { Neighbour } from '../transports/neighbour.js';
import { type Context, errorOf, openContexts } from './context.js';
import { fail } from './failure.js';
import type { Operation } from './operation.js';
import { Role } from './planner.js';
import { abandon, isStuck, retireFinished, withEngine } from './queue.js';

const DESTROYED: Verdict = { code: 'InvalidUsage', message: 'The communicator has been destroyed', ranks: [] };
export const CANCELLED: Verdict = { code: 'Aborted', message: 'The receive was cancelled by destroy()', ranks: [] };

/** A disagreement that this rank has not been told of, because it only sent. */
function unnoticedMismatch(context: Context): Verdict | undefined {
  if (context.failure) return undefined;
  // Of two ranks that close at once, at least one sees the other's calls after this barrier.
  announceLeaving(context.fabric);
  const verdict = published(context.fabric);
  if (verdict) return verdict.code === 'Mismatch' ? verdict : undefined;
  const turn = disputedTurn(context.fabric, context.turn);
  return turn === undefined ? undefined : dispute(context.fabric, turn);
}

/** Ranks on other nodes see this one's calls, and it theirs, only by exchanging notices. */
async function sayGoodbye({ fabric }: Context, crashed = false): Promise<void> {
  announceLeaving(fabric, crashed);
  await fabric.remote?.sayGoodbye();
}

function release(context: Context, how: string): void {
  if (!openContexts.has(context)) return;
  const { handle, rank, size, settings } = context;
  context.release();
  settings.log.info(
    Subsystem.DESTROY,
    `comm ${handle} rank ${rank} nranks ${size} cudaDev 0 busId 0 - ${how} COMPLETE`,
  );
}

/** Cancels the receives that have their turn and find no message, and returns the first operation left. */
function cancelUnmatched(context: Context): Operation | undefined {
  return withEngine(() => {
    for (const operation of context.pending) {
      if (operation.call.plan.role !== Role.Receive || !isStuck(operation) || !operation.unmatched) continue;
      abandon(operation, CANCELLED);
      sweep();
      retireFinished();
    }
    return context.pending.values().next().value;
  });
}

/** How often a closing communicator looks for receives that have come to their turn unmatched. */
const CANCEL_MS = 5;

export async function destroy(context: Context): Promise<void> {
  if (!openContexts.has(context)) return;
  context.refusal ??= DESTROYED;
  if (context.pending.size > 0 && cancelUnmatched(context)) {
    const timer = setInterval(() => cancelUnmatched(context), CANCEL_MS);
    await Promise.allSettled([...context.pending].map((operation) => operation.outcome()));
    clearInterval(timer);
  }
  if (context.device) await context.device.drain();
  if (context.fabric.remote && openContexts.has(context) && !context.failure) await sayGoodbye(context);
  if (!openContexts.has(context)) return;
  const mismatch = unnoticedMismatch(context);
  if (mismatch) fail(context, mismatch);
  release(context, 'Destroy');
  if (mismatch) throw errorOf(mismatch);
}

export function abort(context: Context, reason: unknown): void {
  if (!openContexts.has(context)) return;
  const text = reason instanceof Error ? reason.message : reason;
  const detail = text === undefined ? '' : `: ${typeof text === 'string' ? text : show(text)}`;
  fail(context, { code: 'Aborted', message: `The communicator was aborted${detail}`, ranks: [], cause: reason });
  release(context, 'Abort');
}

/** How long a rank that exits with an error waits for the network. */
const CRASH_PATIENCE_MS = 1000;

/** What a rank has sent in shared memory stays readable after it has gone. Only sockets need waiting for. */
function leaveAll(status: number): void {
  for (const context of openContexts) context.device?.catchUp();
  take();
  const patience = status === 0 ? Infinity : CRASH_PATIENCE_MS;
  for (const context of openContexts) void sayGoodbye(context, status !== 0);
  outwaitNetwork(patience);
  for (const context of openContexts) {
    const mismatch = context.pending.size === 0 ? unnoticedMismatch(context) : undefined;
    if (mismatch) {
      publish(context.fabric, mismatch);
      writeSync(2, `tsccl: ${mismatch.message}\n`);
      process.exitCode ||= 1;
    }
    context.refusal ??= DESTROYED;
    context.release();
  }
  outwaitNetwork(patience);
  finishTraces(patience);
  if (!isMainThread) Neighbour.retireSelf();
}

export function leaveOnExit(): void {
  guardExit();
  if (!process.listeners('exit').includes(leaveAll)) process.on('exit', leaveAll);
}
