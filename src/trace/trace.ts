// The calling thread's side of a trace: one for each `init`, and a source in it for each communicator.

import { hostname } from 'node:os';
import type { Settings } from '../config/settings.js';
import { failTiming } from '../engine/timings.js';
import { Source } from '../engine/trace-ring.js';
import { commIdOf } from '../health/nameplate.js';
import type { Verdict } from '../health/verdict.js';
import { giveState, takeState } from '../memory/records.js';
import { views } from '../memory/window.js';
import { Neighbour } from '../transports/neighbour.js';
import { tell, traceThread } from './channel.js';

const { f64 } = views;

const MAX_NAME = 64;

let ids = 0;

export class Trace {
  readonly id = ++ids;
  #users: number;

  /** @param users The endpoints that share it. */
  constructor(users = 1) {
    this.#users = users;
  }

  close(): void {
    if (--this.#users === 0) tell('closeRoute', this.id);
  }
}

/** One rank of one communicator. */
interface Member {
  readonly hash: string;
  readonly rank: number;
  readonly size: number;
  readonly settings: Settings;
  readonly endpoint: { readonly rank: number };
}

export class TraceSource {
  readonly record: number;
  readonly #id = ++ids;
  readonly #cells: number;
  #lastFailure: Verdict | undefined;

  constructor(trace: Trace, { hash, rank, size, settings, endpoint }: Member, region: number) {
    this.#cells = Source.Messages + 2 * size;
    this.record = takeState(this.#cells);
    f64[this.record + Source.Ring] = traceThread().ring;
    f64[this.record + Source.Id] = this.#id;
    const title = settings.config.name?.slice(0, MAX_NAME) ?? commIdOf(hash);
    const where = { jobRank: endpoint.rank, place: `${hostname()}, pid ${process.pid}`, thread: Neighbour.self.id };
    tell('openSource', this.#id, trace.id, { hash, region, rank, size, title, ...where });
  }

  /** The caller must hold the engine. */
  failed(op: number, failure: Verdict): void {
    const at = failTiming(op);
    if (failure !== this.#lastFailure) tell('failure', this.#id, at, failure.code, failure.message);
    this.#lastFailure = failure;
  }

  close(): void {
    tell('closeSource', this.#id, f64[this.record + Source.Dropped]);
    giveState(this.record, this.#cells);
  }
}
