import { landingSteps } from '../engine/executor.js';
import { takeResult } from '../engine/results.js';
import type { Verdict } from '../health/verdict.js';
import { giveRecord, takeRecord } from '../memory/records.js';
import { views } from '../memory/window.js';
import { describeCall, nameOf, partsOf } from '../plan/fingerprint.js';
import { Do, Op, Piece, State } from '../plan/layout.js';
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

let serials = 0.5;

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
  readonly startedAt = performance.now();
  readonly timeout: number;
  readonly stream: Stream | undefined;
  /** What it comes after whatever its lane and arrays, because of a stream, a group or implicit order. */
  follows: readonly Ticket[] = [];
  /** All that it waits for. */
  after: readonly Ticket[] = [];
  /** Later operations that read what this one writes. */
  readonly readers: Operation[] = [];
  turn = 0;
  warned = false;
  /** When to look again for messages that are left over from earlier turns. */
  searchAt = 0;
  settled = false;
  failure: Verdict | undefined = undefined;
  #result: unknown;
  #cells = 0;
  readonly #listeners: (() => void)[] = [];
  readonly #retirementListeners: (() => void)[] = [];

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
   * Writes the operation's record: its plan, then the earlier receives that one from any rank yields to, the arrays
   * of a list, and the operations that it waits for.
   * @param begun A record in which it has already run some way, or 0. If that is its own, it moves out.
   */
  write(begun: number): void {
    const { context, call, after } = this;
    const { code, peer } = call.plan;
    const earlierReceives = peer === ANY ? context.size : 0;
    const pieces = call.list ? Math.max(call.inputs.length, call.outputs.length) : 0;
    const cells = code.length + 2 * earlierReceives + pieces * Piece.Size + 2 * after.length;
    const op = takeRecord(cells);
    if (begun === 0) {
      f64.set(code, op);
      call.bind(op, this.turn);
    } else f64.copyWithin(op, begun, begun + code.length);
    if (this.record !== 0) giveRecord(this.record, this.#cells);
    this.ticket.record = op;
    this.#cells = cells;

    let cell = op + code.length;
    const writeTicket = (ticket: Ticket | undefined) => {
      f64[cell++] = ticket?.record ?? 0;
      f64[cell++] = ticket?.serial ?? 0;
    };
    for (let peer = 0; peer < earlierReceives; peer++) writeTicket(context.lane({ role: Role.Receive, peer }).last);

    f64[op + Op.Pieces] = cell;
    f64[op + Op.PieceCount] = pieces;
    for (let index = 0, start = 0; index < pieces; index++, cell += Piece.Size) {
      const input = call.inputs[index] ?? call.outputs[index];
      const output = call.outputs[index] ?? input;
      f64[cell + Piece.Input] = input.address - start * code[Op.Width];
      f64[cell + Piece.Output] = output.address - start * code[Op.Width];
      start += input.length;
      f64[cell + Piece.End] = start;
    }

    f64[op + Op.After] = cell;
    after.forEach(writeTicket);
    f64[op + Op.AfterEnd] = cell;
    f64[op + Op.Waiters] = 0;
    f64[op + Op.Serial] = this.ticket.serial;
  }

  whenSettled(listener: () => void): void {
    if (this.settled) listener();
    else this.#listeners.push(listener);
  }

  /** Later than settling if it was abandoned while waiting for others. */
  whenRetired(listener: () => void): void {
    this.#retirementListeners.push(listener);
  }

  /** Settles it as failed. It stays in the queue, doing nothing, so that those behind it on a stream keep their order. */
  abandon(failure: Verdict): void {
    if (this.record !== 0) f64[this.record + Op.State] = State.Void;
    this.failure = failure;
    this.#settle();
  }

  /** The engine has finished with it. */
  retire(): void {
    const { call, record } = this;
    const buffer = call.plan.measured && !call.output ? takeResult(this.ticket.serial) : undefined;
    if (!this.settled) {
      try {
        this.#result = call.finish ? call.finish(arrivalAt(record, buffer)) : call.read ? call.read() : call.result;
      } catch (cause) {
        const message = `What arrived in ${this.description} cannot be read: ${(cause as Error).message}`;
        this.failure = { code: 'InternalError', message, ranks: [], cause };
      }
      this.#settle();
    }
    this.ticket.operation = undefined;
    if (!this.context.refusal) this.context.profiler?.update();
    giveRecord(record, this.#cells);
    for (const listener of this.#retirementListeners) listener();
  }

  /** The error is made here, so that its stack shows the caller. */
  unwrap(): unknown {
    if (this.failure) throw errorOf(this.failure);
    return this.#result;
  }

  async outcome(): Promise<unknown> {
    await new Promise<void>((resolve) => this.whenSettled(resolve));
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
    this.settled = true;
    this.context.pending.delete(this);
    for (const listener of this.#listeners.splice(0)) listener();
  }
}

function arrivalAt(op: number, buffer: ArrayBuffer | undefined) {
  const steps = landingSteps(op);
  const counts = steps.map((step) => f64[step + Do.Count]);
  return { buffer: buffer as ArrayBuffer, counts, peer: f64[steps[0] + Do.Operands] };
}
