import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { CollectiveError } from '../errors/collective-error.js';
import { invalid } from '../errors/invalid.js';

export const DEFAULT_GRACE_PERIOD = 3000;
export const DEFAULT_RESTARTS = 10;
/** The longest delay that a timer can hold. */
const MAX_DELAY = 2 ** 31 - 1;

export function checkDelay(name: string, value: unknown): number {
  if (typeof value === 'number' && value >= 0 && value <= MAX_DELAY) return value;
  throw invalid(name, `a number of milliseconds from 0 to ${MAX_DELAY}`, value);
}

/** What happens to the other ranks when one fails. */
export type FailurePolicy = 'stop' | 'continue' | 'replace';

export function checkOnFailure(name: string, value: unknown): FailurePolicy {
  if (value === 'stop' || value === 'continue' || value === 'replace') return value;
  throw invalid(name, "'stop', 'continue' or 'replace'", value);
}

export function checkRestarts(name: string, value: unknown, policy: FailurePolicy): number {
  if (value === undefined) return DEFAULT_RESTARTS;
  if (!Number.isSafeInteger(value) || (value as number) < 0) throw invalid(name, 'a whole number', value);
  if (policy !== 'replace') throw invalid(name, "left out, unless failed ranks are handled by 'replace'", value);
  return value as number;
}

/** The absolute path of a file that is given as a path or a `file:` URL. */
export function checkFile(name: string, value: unknown): string {
  const text = value instanceof URL ? value.href : value;
  if (typeof text !== 'string') throw invalid(name, 'the path or URL of a file', value);
  let path = text;
  try {
    path = text.startsWith('file:') ? fileURLToPath(text) : resolve(text);
    if (statSync(path).isFile()) return path;
  } catch {
    // Whatever the reason, there is no such file to run.
  }
  throw new CollectiveError('InvalidArgument', `\`${name}\` must name a file, but there is none at ${path}`);
}

/** Changes to the environment: strings, or `undefined` to unset. Values may be secret, so errors show only names. */
export function checkEnv(name: string, value: unknown): NodeJS.ProcessEnv {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) throw invalid(name, 'an object', value);
  for (const [key, text] of Object.entries(value)) {
    if (!/^[^=\0]+$/.test(key)) throw invalid(name, 'keyed by the names of variables', key);
    if (text !== undefined && (typeof text !== 'string' || text.includes('\0'))) {
      throw new CollectiveError('InvalidArgument', `\`${name}.${key}\` must be a string without NUL, or undefined`);
    }
  }
  return value as NodeJS.ProcessEnv;
}

/** Refuses anything but an object with only the `known` keys, so that a misspelt option is not ignored. */
export function checkKeys(name: string, value: unknown, known: readonly string[]): void {
  if (typeof value !== 'object' || value === null) throw invalid(name, 'an object', value);
  const stray = Object.keys(value).find((key) => !known.includes(key));
  if (stray !== undefined) {
    throw new CollectiveError('InvalidArgument', `\`${name}\` has no \`${stray}\`; it takes ${known.join(', ')}`);
  }
}
