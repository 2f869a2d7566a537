import { randomBytes } from 'node:crypto';
import { CollectiveError } from '../errors/collective-error.js';

/** The most ranks that one machine can hold in a job: each pair of them has its own mailboxes. */
export const MAX_LOCAL_RANKS = 256;

/** Where the ranks of a job meet, and the secret that admits them. */
export interface JobId {
  readonly place: string;
  readonly secret: string;
}

/**
 * Makes the id of a new job. Pass it to every rank, which calls `init({ id, rank, size })`.
 * It contains the job's secret, so keep it out of logs and command lines.
 */
export function createUniqueId(): string {
  return `tsccl:${randomBytes(12).toString('hex')}:${randomBytes(32).toString('hex')}`;
}

/** Reads an id. `name` says where it came from; the error never shows the id, which may hold a secret. */
export function parseUniqueId(id: unknown, name: string): JobId {
  const match = typeof id === 'string' ? /^tsccl:([0-9a-f]{24}):([0-9a-f]{64})$/.exec(id.trim()) : null;
  if (!match) throw new CollectiveError('InvalidArgument', `\`${name}\` must be a string made by createUniqueId()`);
  return { place: match[1], secret: match[2] };
}
