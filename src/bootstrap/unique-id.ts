import { randomBytes } from 'node:crypto';
import { readMeetingSettings } from '../config/settings.js';
import { CollectiveError } from '../errors/collective-error.js';
import { chooseAddresses, isLoopback } from '../sockets/interfaces.js';
import { candidatePorts, digest, formatRoute, parseRoute, type Route, routeTo, thisMachine } from './route.js';

/** The most ranks that one machine can hold in a job: each pair of them has its own mailboxes. */
export const MAX_LOCAL_RANKS = 256;
/** A step may name every rank, and the executor's working space has room for so many. */
export const MAX_RANKS = 4096;

/** Where the ranks of a job meet, and the secret that admits them. */
export interface JobId {
  readonly place: string;
  readonly secret: string;
  /** Without this or `lookUp`, the ranks are on one machine. */
  readonly route?: Route;
  /** Reads the route from where rank 0 posts it. What it gives may be left from an earlier run. */
  lookUp?(signal: AbortSignal): Promise<Route>;
}

export const newPlace = () => randomBytes(12).toString('hex');

/** A new id for ranks on this machine alone. */
export function localId(): JobId {
  return { place: newPlace(), secret: randomBytes(32).toString('hex') };
}

/** The id that every rank arrives at from the user's secret and what the job is known by. */
export function derivedId(secret: string, ...name: unknown[]): JobId {
  return { place: digest(secret, 'place', name).slice(0, 24), secret: digest(secret, 'secret', name) };
}

/** The same, for a job whose rank 0 is at a known address. Ranks may write that address in different ways. */
export function idAt(route: Route, secret: string, name?: string): JobId {
  return { ...derivedId(secret, route.ports, name), route };
}

export function formatId({ place, route, secret }: JobId): string {
  return `tsccl:${place}:${route ? `${formatRoute(route)}:` : ''}${secret}`;
}

/**
 * Makes the id of a new job. Pass it to every rank, which calls `init({ id, rank, size })`. If the ranks are on
 * several machines, make it on one of those. It contains the job's secret, so keep it out of logs and command lines.
 * With `NCCL_COMM_ID` and `TSCCL_SECRET` set it is always the same, so every rank can make its own.
 */
export function createUniqueId(): string {
  const { commId, secret, network } = readMeetingSettings();
  const id = localId();
  if (commId) return formatId(idAt(routeTo(commId), secret ?? id.secret));
  const addresses = chooseAddresses(network);
  if (addresses.every(isLoopback)) return formatId(id);
  const ports = candidatePorts(id.place, network);
  return formatId({ ...id, route: { addresses, ports, machine: thisMachine(), roaming: true } });
}

/** Reads an id. `name` says where it came from; the error never shows the id, which may hold a secret. */
export function parseUniqueId(id: unknown, name: string): JobId {
  const match = typeof id === 'string' ? /^tsccl:([0-9a-f]{24}):(?:([\w-]+):)?([0-9a-f]{64})$/.exec(id.trim()) : null;
  const route = match?.[2] ? parseRoute(match[2]) : undefined;
  if (match && (route || !match[2])) return { place: match[1], secret: match[3], route };
  throw new CollectiveError('InvalidArgument', `\`${name}\` must be a string made by createUniqueId()`);
}
