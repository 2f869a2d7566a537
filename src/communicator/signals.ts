// A signal gets one listener however many operations use it. Node warns of more than ten, and searches them all
// whenever one is added or removed.
import { giveUp } from './failure.js';
import type { Operation } from './operation.js';
import { withEngine } from './queue.js';

const watchers = new WeakMap<AbortSignal, Set<Operation>>();

function abortAll(this: AbortSignal): void {
  // The engine rests throughout, or a receive could take a message as the one before it is cancelled.
  withEngine(() => {
    for (const operation of watchers.get(this) ?? []) {
      const message = `Operation ${operation.description} was aborted by its signal`;
      giveUp(operation, { code: 'Aborted', message, ranks: [], cause: this.reason });
    }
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
