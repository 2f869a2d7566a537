import { hostname } from 'node:os';
import { CollectiveError, type ErrorCode } from '../errors/collective-error.js';
import type { Route } from './route.js';
import type { Seat } from './seat.js';
import type { JobId } from './unique-id.js';

/** One rank's place at one meeting of its job. */
export interface Meeting extends Seat {
  readonly id: JobId;
}

export interface Hello extends Seat {
  readonly place: string;
  readonly who: string;
  /** From a rank 0 that is not behind this door: where it is. */
  readonly route?: Route;
}

/** A failure, as it travels. */
export interface Report {
  readonly code: ErrorCode;
  readonly message: string;
  readonly ranks: readonly number[];
}

/** What the ranks, their hub and its door say to each other. */
export interface Message {
  hello?: Hello;
  /** The answers to `hello`, besides `error`: from the hub, or from a door that it is not behind. */
  welcome?: true;
  redirect?: Route;
  /** A rank's part of an exchange, boxed so that it may be undefined; and everybody's. */
  part?: [unknown];
  parts?: unknown[];
  /** With `parts`: the addresses at which other machines have reached the hub. */
  reached?: string[];
  /** Who the exchange is waiting for, as the first and the last of each run of ranks. */
  missing?: [number, number][];
  error?: Report;
}

export function helloOf({ id, rank, size }: Meeting): Hello {
  return { place: id.place, rank, size, who: `pid ${process.pid} on ${hostname()}` };
}

export function errorOf({ code, message, ranks }: Report): CollectiveError {
  return new CollectiveError(code, message, { ranks });
}

export function rivalry(first: Hello, second: Hello): Report {
  const message = `Both ${first.who} and ${second.who} claim rank ${first.rank}; give each rank to one process`;
  return { code: 'InvalidUsage', message, ranks: [first.rank] };
}
