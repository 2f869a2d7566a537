import { inspect } from 'node:util';
import { CollectiveError, type ErrorCode } from '../errors/collective-error.js';

/** A thrown value as plain data. Cloning an error itself would lose its name, `code` and `ranks`. */
export interface Thrown {
  readonly name: string;
  readonly message: string;
  readonly stack: string;
  /** The whole value, much as Node prints it when nothing catches it. */
  readonly text: string;
  readonly code?: string;
  readonly ranks?: readonly number[];
  readonly cause?: Thrown;
}

const MAX_CAUSES = 8;

/** Describes anything that can be thrown. */
export function describeThrown(value: unknown, depth = 0): Thrown {
  if (!(value instanceof Error)) {
    const text = typeof value === 'string' ? value : inspect(value);
    return { name: 'Error', message: text, stack: text, text };
  }
  const deeper = depth < MAX_CAUSES;
  // When `await using` fails to clean up after an error, the earlier error is the one that explains both.
  if (deeper && value.name === 'SuppressedError' && 'suppressed' in value) {
    return describeThrown(value.suppressed, depth + 1);
  }
  return {
    name: String(value.name),
    message: String(value.message),
    stack: String(value.stack),
    text: inspect(value),
    code: 'code' in value && typeof value.code === 'string' ? value.code : undefined,
    ranks: value instanceof CollectiveError ? value.ranks : undefined,
    cause: deeper && value.cause !== undefined ? describeThrown(value.cause, depth + 1) : undefined,
  };
}

/** An error like the one that was described, with its original stack. */
export function reviveThrown({ name, message, stack, code, ranks, cause }: Thrown): Error {
  const options = cause && { cause: reviveThrown(cause) };
  const error = ranks
    ? new CollectiveError(code as ErrorCode, message, { ...options, ranks })
    : Object.assign(new Error(message, options), code && { code });
  error.stack = stack;
  return Object.defineProperty(error, 'name', { value: name, writable: true, configurable: true });
}

/** Whether this only says that another rank failed or left. */
export function isEcho(thrown: Thrown | undefined): boolean {
  if (!thrown) return false;
  const aboutPeer = thrown.code === 'RemoteError' || thrown.code === 'Aborted';
  return (aboutPeer && Boolean(thrown.ranks?.length)) || isEcho(thrown.cause);
}
