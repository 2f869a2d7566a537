// A signal gets one listener however many operations use it. Node warns of more than ten, and searches them all
// whenever one is added or removed.
import type { Verdict } from '../health/verdict.js';
import { giveUp } from './failure.js';
import type { Operation } from './operation.js';
import { withEngine } from './queue.js';

const watchers = new WeakMap<AbortSignal, Set<Operation>>();

export function abortedBy(signal: AbortSignal, { description }: Pick<Operation, 'description'>): Verdict {
  const message = `Operation ${description} was aborted by its signal`;
  return { code: 'Aborted', message, ranks: [], cause: signal.reason };
}

function abortAll(this: AbortSignal): void {
  // The engine rests throughout, or a receive could take a message as the one before it is cancelled.
  withEngine(() => {
    for (const operation of watchers.get(this) ?? []) giveUp(operation, abortedBy(this, operation));
  });
}

export function watchSignal(operation: Operation, signal: AbortSignal): void {
  const operations = watchers.get(signal) ?? new Set();
  if (operations.size === 0) signal.addEventListener('abort', abortAll);
  watchers.set(signal, operations.add(operation));
  operation.whenSettled(() => {
    operations.delete(operation);
    if (operations.size === 0) signal.removeEventListener('abort', abortAll);
  });
}
