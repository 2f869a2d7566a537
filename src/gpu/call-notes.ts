// Collectives on links go into the same log of calls as the host's, so the same audits and the profiler cover them.
import type { Context } from '../communicator/context.js';
import { lastFinished } from '../engine/call-log.js';
import { noteTiming } from '../engine/timings.js';
import { views } from '../memory/window.js';
import { ON_DEVICE } from '../plan/fingerprint.js';
import { Op } from '../plan/layout.js';
import { Fab, Logged, Member } from '../transports/layout.js';
import type { DeviceOperation } from './device-operation.js';

const { f64 } = views;

function memberOf({ fabric }: Context): number {
  return f64[fabric.record + Fab.Member];
}

export function noteCall({ context, links, turn, call }: DeviceOperation): void {
  if (turn === 0 || !links || context.failure) return;
  const entry = (memberOf(context) + Member.Calls) / 8 + (turn % Logged.Calls) * Logged.Size;
  const signature = call.plan.signature | ON_DEVICE;
  f64[entry + Logged.Turn] = turn;
  f64[entry + Logged.Signature] = signature;
  f64[entry + Logged.Shape] = call.shape;
  f64[entry + Logged.Count] = call.plan.count;
  f64[entry + Logged.Check] = turn + signature + call.shape + call.plan.count;
}

/** An earlier collective on the host may finish later, and then that has the last word. */
export function noteFinishedAtLeast(context: Context, turn: number): void {
  if (context.failure || context.pending.size > 0 || lastFinished(memberOf(context)) >= turn) return;
  f64[(memberOf(context) + Member.Finished) / 8] = turn;
}

/** Its time is from the call until this thread saw that it had ended. */
export function noteFinished({ context, turn, call, startedAt }: DeviceOperation): void {
  if (context.profiler) {
    const { code, signature, count } = call.plan;
    noteTiming(code[Op.Timings], turn, { microseconds: 1000 * (performance.now() - startedAt), signature, count });
  }
  noteFinishedAtLeast(context, turn);
}
