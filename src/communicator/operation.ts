import { landingSteps } from '../engine/executor.js';
import { takeResult } from '../engine/results.js';
import type { Verdict } from '../health/verdict.js';
import { giveRecord, takeRecord } from '../memory/records.js';
import { views } from '../memory/window.js';
import { describeCall, nameOf, partsOf } from '../plan/fingerprint.js';
import { Do, Op, State } from '../plan/layout.js';
import { ANY } from '../plan/step.js';
import type { Call } from './call.js';
import { type Context, errorOf, type Lane } from './context.js';
import { afterTurn, holdsLoop } from './fairness.js';
import { Role } from './planner.js';
import type { Stream } from './stream.js';

const { f64 } = views;

/** Names an operation to those that wait for it, without keeping its arrays alive. */
export interface Ticket {
  record: number;
  /** No other cell of any record ever holds this, since it is not a whole number. */
  readonly serial: number;
  /** Until the engine has finished with it. */
  operation: Operation | undefined;
}

type Listeners = (() => void)[] | undefined;

function withListener(listeners: Listeners, listener: () => void): Listeners {
  listeners?.push(listener);
  return listeners ?? [listener];
}

const NONE: readonly Ticket[] = [];

let serials = 0.5;
let failures = 0;

/** "number 12, allReduce(8 × float32, sum)", or "a receive of a value from rank 1". */
export function describe(call: Call, turn: number): string {
  const { role, peer, signature, count } = call.plan;
  const what = describeCall(signature, call.shape, count);
  if (role === Role.Collective) return `number ${turn}, ${call.finish ? nameOf(partsOf(signature).kind) : what}`;
  const other = peer === ANY ? 'any rank' : `rank ${peer}`;
  return role === Role.Send ? `a send of ${what} to ${other}` : `a receive of ${what} from ${other}`;
}

/** A call that could not finish at once, from the caller's side. */
export class Operation {
  readonly context: Context;
  readonly call: Call;
  readonly lane: Lane;
  readonly ticket: Ticket = { record: 0, serial: ++serials, operation: this };
  /** When it was queued. */
  startedAt = 0;
  readonly timeout: number;
  readonly stream: Stream | undefined;
  /** What it comes after whatever its lane and arrays, because of a stream, a group or implicit order. */
  follows = NONE;
  /** All that it waits for. */
  after = NONE;
  /** Later operations that read what this one writes. */
  readonly readers: Operation[] = [];
  turn = 0;
  warned = false;
  /** When to look again for messages that are left over from earlier turns. */
  searchAt = 0;
  settled = false;
  failure: Verdict | undefined = undefined;
  /** How many operations had failed before it, or Infinity. */
  failedAs = Infinity;
  #result: unknown;
  #cells = 0;
  #listeners: Listeners;
  #retirementListeners: Listeners;

  constructor(context: Context, call: Call) {
    this.context = context;
    this.call = call;
    this.lane = context.lane(call.plan);
    this.timeout = call.options.timeout ?? context.settings.config.timeout;
    this.stream = call.options.stream;
  }

  get record(): number {
    return this.ticket.record;
  }

  /** A receive that has taken nothing, and so can be withdrawn. The caller must hold the engine. */
  get unmatched(): boolean {
    return this.call.plan.role === Role.Receive && f64[this.record + Op.State] !== State.Moving;
  }

  /** The other end of a send or receive: `ANY` until a receive from any rank has chosen. */
  get peer(): number {
    const { peer } = this.call.plan;
    return peer === ANY ? f64[landingSteps(this.record)[0] + Do.Operands] : peer;
  }

  get description(): string {
    return describe(this.call, this.turn);
  }

  /**
   * Writes the operation's record: its call, then the earlier receives that one from any rank yields to, and the
   * operations that it waits for.
   * @param begun A record in which it has already run some way, or 0. If that is its own, it moves out.
   */
  write(begun: number): void {
    const { context, call, after } = this;
    const { code, peer } = call.plan;
    const earlierReceives = peer === ANY ? context.size : 0;
    const cells = call.cells + 2 * earlierReceives + 2 * after.length;
    const op = takeRecord(cells);
    // In shared memory a loop is quicker than `set` and `copyWithin`.
    if (begun === 0) {
      for (let cell = 0; cell < code.length; cell++) f64[op + cell] = code[cell];
      call.bind(op, this.turn);
    } else for (let cell = 0; cell < call.cells; cell++) f64[op + cell] = f64[begun + cell];
    if (this.record !== 0) giveRecord(this.record, this.#cells);
    this.ticket.record = op;
    this.#cells = cells;

    let cell = op + call.cells;
    for (let peer = 0; peer < earlierReceives; peer++)
      cell = writeTicket(cell, context.lane({ role: Role.Receive, peer }).last);
    f64[op + Op.After] = cell;
    for (const ticket of after) cell = writeTicket(cell, ticket);
    f64[op + Op.AfterEnd] = cell;
    f64[op + Op.Waiters] = 0;
    f64[op + Op.Serial] = this.ticket.serial;
  }

  whenSettled(listener: () => void): void {
    if (this.settled) listener();
    else this.#listeners = withListener(this.#listeners, listener);
  }

  /** Later than settling if it was abandoned while waiting for others. */
  whenRetired(listener: () => void): void {
    this.#retirementListeners = withListener(this.#retirementListeners, listener);
  }

  /** Settles it as failed. It stays in the queue, doing nothing, so that those behind it on a stream keep their order. */
  abandon(failure: Verdict): void {
    if (this.record !== 0) f64[this.record + Op.State] = State.Void;
    this.failure = failure;
    this.#settle();
  }

  /** Settles it once it has run, whether or not it was queued. */
  finish(buffer?: ArrayBuffer): void {
    const { call } = this;
    try {
      this.#result = call.finish ? call.finish(arrivalAt(this.record, buffer)) : call.value();
    } catch (cause) {
      const message = `What arrived in ${this.description} cannot be read: ${(cause as Error).message}`;
      this.failure = { code: 'InternalError', message, ranks: [], cause };
    }
    this.#settle();
  }

  /** The engine has finished with it. */
  retire(): void {
    const { call, record } = this;
    const buffer = call.plan.measured && !call.output ? takeResult(this.ticket.serial) : undefined;
    if (!this.settled) this.finish(buffer);
    this.ticket.operation = undefined;
    if (!this.context.refusal) this.context.profiler?.update();
    giveRecord(record, this.#cells);
    if (this.#retirementListeners) for (const listener of this.#retirementListeners) listener();
  }

  /** The error is made here, so that its stack shows the caller. */
  unwrap(): unknown {
    if (this.failure) throw errorOf(this.failure);
    return this.#result;
  }

  ended(): Promise<void> {
    return new Promise((resolve) => this.whenSettled(resolve));
  }

  async outcome(): Promise<unknown> {
    await this.ended();
    if (holdsLoop()) await afterTurn(undefined);
    return this.unwrap();
  }

  /**
   * For an operation whose stream or group reports its failure, so that nobody need await it. Success queues no
   * microtask, which in a loop of `Sync` calls would never run, and would keep the operation alive.
   */
  quietOutcome(): Promise<unknown> {
    const promise: Promise<unknown> = new Promise((resolve, reject) => {
      this.whenSettled(() => {
        if (!this.failure) return resolve(this.#result);
        promise.catch(() => {});
        reject(errorOf(this.failure));
      });
    });
    return promise;
  }

  #settle(): void {
    if (this.failure && !this.settled) this.failedAs = failures++;
    this.settled = true;
    this.context.pending.delete(this);
    const listeners = this.#listeners;
    this.#listeners = undefined;
    if (listeners) for (const listener of listeners) listener();
  }
}

function writeTicket(cell: number, ticket: Ticket | undefined): number {
  f64[cell] = ticket?.record ?? 0;
  f64[cell + 1] = ticket?.serial ?? 0;
  return cell + 2;
}

function arrivalAt(op: number, buffer: ArrayBuffer | undefined) {
  const steps = landingSteps(op);
  const counts = steps.map((step) => f64[step + Do.Count]);
  return { buffer: buffer as ArrayBuffer, counts, peer: f64[steps[0] + Do.Operands] };
}
