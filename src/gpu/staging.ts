// Without links, the host's engine runs the operation on a pinned mirror of the arrays. The stream copies the input
// out and the output back in pieces, and it and the engine tell each other through a gate how many rounds are ready.
import { type Arrival, Call } from '../communicator/call.js';
import { fail } from '../communicator/failure.js';
import { Operation } from '../communicator/operation.js';
import { Role } from '../communicator/planner.js';
import { Span } from '../communicator/span.js';
import type { Verdict } from '../health/verdict.js';
import { roundUp } from '../os/pages.js';
import { partsOf } from '../plan/fingerprint.js';
import { Gate, Op } from '../plan/layout.js';
import { LOCAL } from '../plan/step.js';
import { DeviceArray } from './device-array.js';
import { verdictOf } from './device-audit.js';
import type { DeviceOperation } from './device-operation.js';
import { arriving, held } from './held.js';
import { givePinned, type Line, Lines, type Pinned, takePinned } from './pinned.js';
import { soon } from './polling.js';
import { pointerOf, spanAt } from './spans.js';
import { stepsOf } from './steps.js';
import type { Timeline } from './timeline.js';
import { upload } from './transfers.js';

/** Data is cut into pieces of at least this much, and each piece takes a copy for every step. */
const PIECE_BYTES = 2 ** 20;
const MAX_PIECES = 8;

const gates = new Lines();

interface Mirror {
  readonly pinned: Pinned;
  users: number;
  last: DeviceOperation;
}

/** A stream that waits for the engine has finished with a mirror before its next operation, which can have the same. */
const mirrors = new WeakMap<Timeline, Mirror>();

function mirrorFor(operation: DeviceOperation, bytes: number, waits: boolean): Mirror {
  const { timeline } = operation;
  const known = waits ? mirrors.get(timeline) : undefined;
  const free = known && known.users > 0 && known.last.runsOn !== undefined && known.pinned.bytes >= bytes;
  const mirror = free ? known : { pinned: takePinned(timeline.gpu, bytes), users: 0, last: operation };
  mirror.users++;
  mirror.last = operation;
  if (waits) mirrors.set(timeline, mirror);
  return mirror;
}

function lengthOf(spans: readonly Span[]): number {
  return spans.reduce((total, { length }) => total + length, 0);
}

export class Transit {
  readonly host: Operation;
  /** What it receives, or from whom, is known only on arrival, so the stream cannot copy that back by itself. */
  readonly late: boolean;
  /** Its stream waits for the engine. A send's has no need to. */
  readonly waits: boolean;
  /** How many commands it has put in the stream. */
  commands = 0;
  readonly #operation: DeviceOperation;
  readonly #mirror: Mirror;
  readonly #gate: Line;
  readonly #width: number;
  readonly #output: number;
  /** The round at which each piece ends. */
  readonly #pieces: number[] = [];

  constructor(operation: DeviceOperation) {
    const { call, context, timeline, timeout } = operation;
    const { type } = partsOf(call.plan.signature);
    const [inputs, outputs] = [call.inputs, call.outputs].map(lengthOf);
    const inputBytes = roundUp(inputs * type.bytes, 256);
    this.#operation = operation;
    this.late = call.finish !== undefined;
    this.waits = !this.late && call.plan.role !== Role.Send;
    this.#width = type.bytes;
    this.#mirror = mirrorFor(operation, inputBytes + (this.late ? 0 : outputs * type.bytes), this.waits);
    this.#output = this.#mirror.pinned.address + inputBytes;
    this.#gate = gates.take(timeline.gpu);
    this.#gate.words.fill(0);

    const rounds = call.plan.code[Op.Rounds];
    const pieces = this.late ? 1 : Math.min(MAX_PIECES, rounds, (Math.max(inputs, outputs) * type.bytes) / PIECE_BYTES);
    for (let piece = 1; piece + 1 <= pieces; piece++)
      this.#pieces.push(Math.floor((piece * rounds) / Math.floor(pieces)));
    this.#pieces.push(Gate.All);

    // The gate orders the users of a mirror, so to the host's hazards it is an empty range.
    const spanOf = (address: number, length: number) => Object.assign(spanAt(address, 0, type, undefined), { length });
    const input = call.inputs.length > 0 ? spanOf(this.#mirror.pinned.address, inputs) : undefined;
    let output: Span | undefined;
    if (call.outputs.length > 0)
      output = this.late ? new Span(new type.array(outputs), 'out') : spanOf(this.#output, outputs);
    const hosted = new Call(call.plan, call.shape, { timeout }, input, output);
    hosted.scaleBy(call.scale);
    hosted.gate = this.#gate.address;
    if (this.late) hosted.finish = (arrival) => arrival;
    this.host = new Operation(context, hosted);
    this.host.whenSettled(() => this.host.failure && this.#hostFailed(this.host.failure));
  }

  /** Enqueues the copies to the host. They wait for nothing. */
  begin(timeline: Timeline): void {
    if (this.late) arriving.add(this.#operation);
    const { input } = this.#operation;
    const { address } = this.#mirror.pinned;
    for (const [piece, round] of this.#pieces.entries()) {
      const ranges = this.#ranges('from', piece);
      this.commands += 1 + ranges.length;
      for (const [at, bytes] of ranges) {
        timeline.gpu.driver.download(address + at, input + at, bytes, timeline.handle);
      }
      timeline.writeWord(this.#gate.address + Gate.Ready, round);
    }
  }

  /** Enqueues the waits for the engine, and the copies back. */
  end(timeline: Timeline): void {
    if (!this.waits) return;
    for (const [piece, round] of this.#pieces.entries()) {
      timeline.awaitWord(this.#gate.address + Gate.Done, round);
      const ranges = this.#ranges('to', piece);
      this.commands += 1 + ranges.length;
      for (const [at, bytes] of ranges) {
        timeline.gpu.driver.upload(this.#operation.output + at, this.#output + at, bytes, timeline.handle);
      }
    }
  }

  /** For when the stream has passed its copies. The engine may have yet to say so, or to receive what is late. */
  conclude(): void {
    const operation = this.#operation;
    this.host.whenSettled(() => {
      const failure = this.host.failure ?? operation.context.failure;
      if (failure || !this.late) return operation.settle(failure);
      // Not from inside the engine, nor from inside another launch.
      soon(() => this.#land());
    });
  }

  /** Lets the stream go on, once the engine has given up. */
  force(): void {
    Atomics.store(this.#gate.words, Gate.Done / 4, Gate.All);
  }

  #hostFailed(failure: Verdict): void {
    const operation = this.#operation;
    this.force();
    // A receive that was withdrawn has taken no send.
    if (operation.runsOn) operation.lane.launched--;
    else if (held.delete(operation)) operation.settle(failure);
  }

  #land(): void {
    const operation = this.#operation;
    const { call, context, rank, timeline } = operation;
    const done = (error?: Error) => {
      if (error) fail(context, verdictOf(error));
      operation.settle(context.failure);
    };
    try {
      const arrival = this.host.unwrap() as Arrival;
      operation.result = call.finish?.(arrival);
      if (!call.plan.measured) rank.lane(Role.Receive, arrival.peer).launched++;
      const span = call.plan.measured
        ? DeviceArray.spanOn(timeline.gpu, operation.result, 'out')
        : (call.output as Span);
      const buffer = this.host.call.output?.array.buffer ?? arrival.buffer;
      upload(timeline, pointerOf(span), new Uint8Array(buffer, 0, span.length * this.#width), done);
    } catch (error) {
      done(error as Error);
    }
  }

  release(): void {
    arriving.delete(this.#operation);
    gates.give(this.#gate);
    if (--this.#mirror.users === 0) givePinned(this.#operation.timeline.gpu, this.#mirror.pinned);
  }

  /** The offsets and lengths, in bytes, of what a piece's rounds read from the input or write to the output. */
  #ranges(side: 'from' | 'to', piece: number): [number, number][] {
    const { call } = this.#operation;
    const length = lengthOf(side === 'from' ? call.inputs : call.outputs);
    if (length === 0) return [];
    if (this.#pieces.length === 1) return [[0, length * this.#width]];
    const ranges = new Map<number, number>();
    for (const step of stepsOf(call.plan).filter((candidate) => candidate[side].includes(LOCAL))) {
      const reached = (round = 0) => (round - (side === 'to' ? step.stage : 0)) * call.plan.code[Op.Chunk];
      const [start, end] = [piece - 1, piece].map((index) =>
        Math.max(0, Math.min(step.count, reached(this.#pieces[index]))),
      );
      const at = (side === 'from' ? step.input : step.output) + start;
      if (end > start) ranges.set(at, Math.max(end - start, ranges.get(at) ?? 0));
    }
    return [...ranges].map(([at, count]) => [at * this.#width, count * this.#width]);
  }
}
