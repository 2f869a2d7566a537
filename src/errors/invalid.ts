import { inspect } from 'node:util';
import { CollectiveError } from './collective-error.js';

/** A short rendering of a caller's value, for messages. */
export function show(value: unknown): string {
  return inspect(value, { depth: 0, maxArrayLength: 8, maxStringLength: 60, breakLength: Infinity, compact: true });
}

/** The error for an argument that is not what it must be: "`root` must be a rank from 0 to 3; got 7". */
export function invalid(name: string, expected: string, actual: unknown): CollectiveError {
  return new CollectiveError('InvalidArgument', `\`${name}\` must be ${expected}; got ${show(actual)}`);
}
