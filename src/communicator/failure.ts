// Ends operations that cannot finish.
import { awaitWriters } from '../health/presence.js';
import { lastCalls } from '../health/recorder.js';
import { publish, published, type Verdict } from '../health/verdict.js';
import type { Allocation } from '../memory/heap.js';
import type { Context } from './context.js';
import type { Operation } from './operation.js';
import { abandon, queued, withEngine } from './queue.js';
import type { Span } from './span.js';

/** The unsettled operations of this thread that use any part of these arrays made by `comm.alloc`. */
export function usersOf(allocations: ReadonlySet<Allocation>): Operation[] {
  const isAmong = ({ allocation }: Span) => allocation !== undefined && allocations.has(allocation);
  return [...queued.values()].filter(
    ({ call, settled }) => !settled && (call.inputs.some(isAmong) || call.outputs.some(isAmong)),
  );
}

export function failBecause(
  operation: Pick<Operation, 'settled' | 'description' | 'context'>,
  reason: string,
  cause: Verdict,
): void {
  if (operation.settled) return;
  const message = `Operation ${operation.description} ${reason} on another communicator: ${cause.message}`;
  fail(operation.context, { code: 'Aborted', message, ranks: [] });
}

/** A peer was stopped in the middle of writing to our arrays, and may wake at any time: move them out of its reach. */
function withdrawOutputs(operations: readonly Operation[], verdict: Verdict): void {
  const running = operations.find(({ turn }) => turn > 0);
  const allocations = new Set(running?.call.outputs.flatMap(({ allocation }) => allocation ?? []));
  for (const user of usersOf(allocations)) failBecause(user, 'shares an array with an operation that failed', verdict);
  for (const allocation of allocations) allocation.withdraw();
}

/** A verdict about ranks that are late or gone shows where every rank is, as the first to reach it saw that. */
function withLastCalls({ fabric, survey }: Context, verdict: Verdict): Verdict {
  if (!['Timeout', 'RemoteError'].includes(verdict.code) || published(fabric)) return verdict;
  return { ...verdict, message: `${verdict.message}\n${lastCalls(fabric, (rank) => survey.knows(rank))}` };
}

/** Fails a communicator for good, here and on its peers. When this returns nothing writes to its operations' arrays. */
export function fail(context: Context, found: Verdict): void {
  if (context.failure) return;
  const verdict = withLastCalls(context, found);
  context.failure = verdict;
  context.refusal = verdict;
  context.settings.log.warn(verdict.message);
  withEngine(() => {
    publish(context.fabric, verdict);
    const operations = [...context.pending];
    if (operations.length > 0 && !awaitWriters(context.fabric)) withdrawOutputs(operations, verdict);
    for (const operation of operations) abandon(operation, verdict);
    // They would otherwise report success for a result made from unspecified data.
    for (const reader of operations.flatMap(({ readers }) => readers)) {
      failBecause(reader, 'reads the output of an operation that failed', verdict);
    }
  });
  context.device?.stop();
}

/** Gives up on one operation: an unmatched receive alone, anything else with its communicator. */
export function giveUp(operation: Operation, verdict: Verdict): void {
  withEngine(() => {
    if (operation.settled) return;
    if (operation.unmatched) abandon(operation, verdict);
    else fail(operation.context, verdict);
  });
}
