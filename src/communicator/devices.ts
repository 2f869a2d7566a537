// What communicators know of the GPU back end, which is loaded only when one is given a device.
import type { Verdict } from '../health/verdict.js';
import type { Context } from './context.js';
import type { Prepare } from './dispatch.js';
import type { Accessor } from './hazards.js';
import type { Role } from './planner.js';

/** An operation on device arrays. */
export interface DeviceCall extends Accessor {
  readonly settled: boolean;
  readonly failure: Verdict | undefined;
  /** In a group: how many of the host's operations must take their turns before it. */
  position: number;
  takeTurn(): void;
  outcome(quiet: boolean): Promise<unknown>;
  /** Resolves once it has settled, however it does. */
  ended(): Promise<unknown>;
  settle(failure: Verdict): void;
  unwrap(): unknown;
}

/** A rank's use of its device. */
export interface DeviceSide {
  /** Each rank's device. */
  readonly indexes: readonly number[];
  /** Whether these are the arguments of a call on the device. */
  takes(data: unknown, options: unknown): boolean;
  /** Checks a call, and starts it unless a group is open. */
  call(role: Role, prepare: Prepare, data: unknown, options: unknown, peer: unknown): DeviceCall;
  /** These two take the calls of any rank in this thread. */
  start(calls: readonly DeviceCall[]): void;
  waitFor(calls: readonly DeviceCall[]): void;
  /** Ends every wait of a communicator that has failed. */
  stop(): void;
  /** Resolves once nothing is pending. */
  drain(): Promise<unknown>;
  /** Looks once more at what has finished, before the rank says that it is leaving. */
  catchUp(): void;
  release(): void;
}

/** Every rank of a new communicator calls this, if it has a `device`. */
export async function attachDevice(context: Context, localRank: number): Promise<void> {
  const { attach } = await import('../gpu/attach.js');
  context.device = await attach(context, localRank);
}
