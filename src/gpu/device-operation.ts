import type { Call } from '../communicator/call.js';
import { type Context, errorOf } from '../communicator/context.js';
import type { DeviceCall } from '../communicator/devices.js';
import { fail, giveUp } from '../communicator/failure.js';
import { callName } from '../communicator/log-lines.js';
import { describe } from '../communicator/operation.js';
import { Role } from '../communicator/planner.js';
import { stateOf } from '../communicator/stream.js';
import { CollectiveError } from '../errors/collective-error.js';
import type { Verdict } from '../health/verdict.js';
import { Subsystem } from '../log/logger.js';
import type { DeviceRank } from './device-rank.js';
import type { DeviceStream } from './device-stream.js';
import { held } from './held.js';
import { Buffers } from './kernels/layout.js';
import type { Links } from './links.js';
import { releaseHeld } from './scheduler.js';
import { pointerOf } from './spans.js';
import type { Transit } from './staging.js';
import type { Timeline } from './timeline.js';

/** A rank's collectives, or its messages with one peer in one direction. */
export interface DeviceLane {
  /** How many of its operations have gone into a stream. */
  launched: number;
  /** While the scheduler works: the next, if nothing is in its way. */
  next: DeviceOperation | undefined;
  /** The turn and the stream of the last that has. */
  lastTurn: number;
  lastStream: Timeline | undefined;
}

const NOTHING: readonly never[] = [];

/** A call on device arrays, until its kernels or copies have ended. */
export class DeviceOperation implements DeviceCall {
  readonly rank: DeviceRank;
  readonly context: Context;
  readonly stream: DeviceStream;
  readonly timeline: Timeline;
  readonly timeout: number;
  /** The streams keep its order. */
  readonly after = NOTHING;
  /** These two change when a receive from any rank learns its sender. */
  call: Call;
  lane: DeviceLane;
  /** How it travels: one or the other. */
  links: Links | undefined = undefined;
  transit: Transit | undefined = undefined;
  /** Device addresses. Those of a list are in the scratch memory that it is packed into. */
  input: number;
  output: number;
  scratch = 0;
  turn = 0;
  position = 0;
  entered = false;
  warned = false;
  /** Operations that start together have the same number. */
  batch = 0;
  startedAt = 0;
  /** The stream that runs it, which in a group may be another's, and the point after it. */
  runsOn: Timeline | undefined = undefined;
  point = 0;
  /** Its number among those of its lane that have gone into a stream. */
  ordinal = 0;
  /** It is a receive that `destroy` has taken back from its kernel. */
  withdrawn = false;
  /** Its peer had gone at the last audit. */
  deserted = false;
  settled = false;
  failure: Verdict | undefined = undefined;
  result: unknown = undefined;
  #promise: Promise<unknown> | undefined = undefined;
  #resolve: ((result: unknown) => void) | undefined = undefined;
  #reject: ((error: unknown) => void) | undefined = undefined;
  #quiet = false;

  constructor(rank: DeviceRank, call: Call, stream: DeviceStream) {
    this.rank = rank;
    this.context = rank.context;
    this.call = call;
    this.lane = rank.lane(call.plan.role, call.plan.peer);
    this.stream = stream;
    this.timeline = stream.timeline;
    this.timeout = call.options.timeout ?? rank.context.settings.config.timeout;
    this.input = pointerOf(call.input);
    // As on the host, a rank with no output leaves its input where it is.
    this.output = call.output === undefined ? this.input : pointerOf(call.output);
  }

  get peer(): number {
    return this.call.plan.peer;
  }

  get description(): string {
    return describe(this.call, this.turn);
  }

  /** Writes the kernel's `Buffers`. */
  bind(table: Float64Array, at: number): void {
    table[at + Buffers.Input] = this.input;
    table[at + Buffers.Output] = this.output;
    table[at + Buffers.Scale] = this.call.scale;
  }

  takeTurn(): void {
    this.rank.enter(this);
  }

  /** @param quiet Its stream or its group reports a failure, so nobody need await it. */
  outcome(quiet: boolean): Promise<unknown> {
    this.#quiet ||= quiet;
    this.#promise ??= new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
    if (this.settled) this.#announce();
    return this.#promise;
  }

  ended(): Promise<unknown> {
    return this.outcome(false).catch(() => {});
  }

  /** For one that is in no stream, or whose work there has ended. */
  settle(failure?: Verdict): void {
    if (this.settled) return;
    const { call } = this;
    this.settled = true;
    this.failure = failure;
    if (!failure) this.result ??= call.read === undefined ? call.result : call.read();
    else if (call.options.stream) stateOf(this.stream).failure ??= () => errorOf(failure);
    if (this.scratch !== 0) this.timeline.gpu.free(this.scratch);
    this.transit?.release();
    if (this.entered) this.rank.leave(this);
    this.#announce();
  }

  /** Gives up on it: alone if it is a receive that has taken nothing and can be withdrawn, else with its communicator. */
  cancel(verdict: Verdict): void {
    if (this.transit) giveUp(this.transit.host, verdict);
    else if (this.call.plan.role === Role.Receive && held.delete(this)) this.settle(verdict);
    else fail(this.context, verdict);
    releaseHeld(false);
  }

  unwrap(): unknown {
    if (this.failure) throw errorOf(this.failure);
    return this.result;
  }

  /** The error for doing something that must come after it, while it is in no stream. */
  inTheWay(action: string): CollectiveError {
    return new CollectiveError(
      'InvalidUsage',
      `Cannot ${action} yet: on rank ${this.context.rank}, operation ${this.description} cannot enter its stream ` +
        'until other ranks have made their calls. Make those first, or await it',
    );
  }

  /** Says how it runs. */
  log(how: string): void {
    this.context.settings.log.info(Subsystem.TUNING, `${callName(this.call.plan)} on the device: ${how}`);
  }

  #announce(): void {
    if (!this.failure) return this.#resolve?.(this.result);
    if (this.#quiet) this.#promise?.catch(() => {});
    this.#reject?.(errorOf(this.failure));
  }
}
