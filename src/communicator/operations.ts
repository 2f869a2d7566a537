import * as blocks from './blocks.js';
import type { Context } from './context.js';
import { callAsync, callSync } from './dispatch.js';
import * as elementwise from './elementwise.js';
import * as messages from './messages.js';
import { Role } from './planner.js';
import type {
  AllToAllOptions,
  AnyArray,
  CallOptions,
  CountsOptions,
  Data,
  FusableData,
  GatherOptions,
  OutOptions,
  ReduceOptions,
  RootOptions,
  Same,
  ScanOptions,
} from './types.js';

/**
 * The operations of a communicator. Each returns a promise, and has a twin ending in `Sync` that blocks instead.
 * Until one settles, do not write its input or touch its output.
 */
export class Operations {
  readonly #context: Context;

  /** @internal */
  constructor(context: Context) {
    this.#context = context;
  }

  /**
   * Reduces every rank's `data`, and gives all of them the result: in `out`, or else in place.
   * @example
   * await comm.allReduce(gradients, { op: 'avg' });
   * const total = await comm.allReduce(count);
   */
  allReduce<T extends FusableData>(data: T, options?: ReduceOptions<T>): Promise<Same<T>> {
    return callAsync(this.#context, Role.Collective, elementwise.allReduce, data, options);
  }

  /** The blocking form of {@link allReduce}. */
  allReduceSync<T extends FusableData>(data: T, options?: ReduceOptions<T>): Same<T> {
    return callSync(this.#context, Role.Collective, elementwise.allReduce, data, options);
  }

  /** Like `allReduce`, but only `root` gets the result. The others get `null`, and their arrays do not change. */
  reduce<T extends FusableData>(data: T, options?: ReduceOptions<T> & RootOptions): Promise<Same<T> | null> {
    return callAsync(this.#context, Role.Collective, elementwise.reduce, data, options);
  }

  /** The blocking form of {@link reduce}. */
  reduceSync<T extends FusableData>(data: T, options?: ReduceOptions<T> & RootOptions): Same<T> | null {
    return callSync(this.#context, Role.Collective, elementwise.reduce, data, options);
  }

  /** The reduction over ranks 0 to this one. */
  scan<T extends Data>(data: T, options?: ScanOptions<T>): Promise<Same<T>> {
    return callAsync(this.#context, Role.Collective, elementwise.scan, data, options);
  }

  /** The blocking form of {@link scan}. */
  scanSync<T extends Data>(data: T, options?: ScanOptions<T>): Same<T> {
    return callSync(this.#context, Role.Collective, elementwise.scan, data, options);
  }

  /** Gives every rank the `data` of `root`: in `out`, or else in place. */
  broadcast<T extends FusableData>(data: T | null, options?: OutOptions<T> & RootOptions): Promise<Same<T>> {
    return callAsync(this.#context, Role.Collective, elementwise.broadcast, data, options);
  }

  /** The blocking form of {@link broadcast}. */
  broadcastSync<T extends FusableData>(data: T | null, options?: OutOptions<T> & RootOptions): Same<T> {
    return callSync(this.#context, Role.Collective, elementwise.broadcast, data, options);
  }

  /** Every rank's `data`, in rank order. */
  allGather<T extends AnyArray>(data: T, options?: GatherOptions<T>): Promise<T> {
    return callAsync(this.#context, Role.Collective, blocks.allGather, data, options);
  }

  /** The blocking form of {@link allGather}. */
  allGatherSync<T extends AnyArray>(data: T, options?: GatherOptions<T>): T {
    return callSync(this.#context, Role.Collective, blocks.allGather, data, options);
  }

  /** Like `allGather`, but only `root` gets the result. The others get `null`. */
  gather<T extends AnyArray>(data: T, options?: GatherOptions<T> & RootOptions): Promise<T | null> {
    return callAsync(this.#context, Role.Collective, blocks.gather, data, options);
  }

  /** The blocking form of {@link gather}. */
  gatherSync<T extends AnyArray>(data: T, options?: GatherOptions<T> & RootOptions): T | null {
    return callSync(this.#context, Role.Collective, blocks.gather, data, options);
  }

  /** This rank's block of the reduction of every rank's `data`. */
  reduceScatter<T extends AnyArray>(data: T, options?: ReduceOptions<T> & CountsOptions): Promise<T> {
    return callAsync(this.#context, Role.Collective, blocks.reduceScatter, data, options);
  }

  /** The blocking form of {@link reduceScatter}. */
  reduceScatterSync<T extends AnyArray>(data: T, options?: ReduceOptions<T> & CountsOptions): T {
    return callSync(this.#context, Role.Collective, blocks.reduceScatter, data, options);
  }

  /** This rank's block of the `data` of `root`. The other ranks pass `null` and an `out`. */
  scatter<T extends AnyArray>(data: T | null, options?: OutOptions<T> & RootOptions & CountsOptions): Promise<T> {
    return callAsync(this.#context, Role.Collective, blocks.scatter, data, options);
  }

  /** The blocking form of {@link scatter}. */
  scatterSync<T extends AnyArray>(data: T | null, options?: OutOptions<T> & RootOptions & CountsOptions): T {
    return callSync(this.#context, Role.Collective, blocks.scatter, data, options);
  }

  /** Block `j` of rank `i` becomes block `i` of rank `j`. */
  allToAll<T extends AnyArray>(data: T, options?: AllToAllOptions<T>): Promise<T> {
    return callAsync(this.#context, Role.Collective, blocks.allToAll, data, options);
  }

  /** The blocking form of {@link allToAll}. */
  allToAllSync<T extends AnyArray>(data: T, options?: AllToAllOptions<T>): T {
    return callSync(this.#context, Role.Collective, blocks.allToAll, data, options);
  }

  /** Ends once every rank has entered it. */
  barrier(options?: CallOptions): Promise<void> {
    return callAsync(this.#context, Role.Collective, blocks.barrier, undefined, options);
  }

  /** The blocking form of {@link barrier}. */
  barrierSync(options?: CallOptions): void {
    callSync(this.#context, Role.Collective, blocks.barrier, undefined, options);
  }

  /** Sends to the next `recv` of `peer`, which has the same length and type. It may wait for that `recv`. */
  send(data: AnyArray, peer: number, options?: CallOptions): Promise<void> {
    return callAsync(this.#context, Role.Send, messages.send, data, options, peer);
  }

  /** The blocking form of {@link send}. */
  sendSync(data: AnyArray, peer: number, options?: CallOptions): void {
    callSync(this.#context, Role.Send, messages.send, data, options, peer);
  }

  /** Receives the next array that `peer` sends. */
  recv<T extends AnyArray>(out: T, peer: number, options?: CallOptions): Promise<T> {
    return callAsync(this.#context, Role.Receive, messages.recv, out, options, peer);
  }

  /** The blocking form of {@link recv}. */
  recvSync<T extends AnyArray>(out: T, peer: number, options?: CallOptions): T {
    return callSync(this.#context, Role.Receive, messages.recv, out, options, peer);
  }

  /** Receives the next array from any rank, taking them in turn, and gives its sender. */
  recvAny(out: AnyArray, options?: CallOptions): Promise<number> {
    return callAsync(this.#context, Role.Receive, messages.recvAny, out, options);
  }

  /** The blocking form of {@link recvAny}. */
  recvAnySync(out: AnyArray, options?: CallOptions): number {
    return callSync(this.#context, Role.Receive, messages.recvAny, out, options);
  }

  /** Gives every rank the `value` of `root`, which may be anything that can be cloned. */
  broadcastValue<T>(value: T | undefined, options?: CallOptions & RootOptions): Promise<T> {
    return callAsync(this.#context, Role.Collective, messages.broadcastValue, value, options);
  }

  /** The blocking form of {@link broadcastValue}. */
  broadcastValueSync<T>(value: T | undefined, options?: CallOptions & RootOptions): T {
    return callSync(this.#context, Role.Collective, messages.broadcastValue, value, options);
  }

  /** Every rank's `value`, in rank order. */
  allGatherValue<T>(value: T, options?: CallOptions): Promise<T[]> {
    return callAsync(this.#context, Role.Collective, messages.allGatherValue, value, options);
  }

  /** The blocking form of {@link allGatherValue}. */
  allGatherValueSync<T>(value: T, options?: CallOptions): T[] {
    return callSync(this.#context, Role.Collective, messages.allGatherValue, value, options);
  }

  /** Like `allGatherValue`, but only `root` gets the result. The others get `null`. */
  gatherValue<T>(value: T, options?: CallOptions & RootOptions): Promise<T[] | null> {
    return callAsync(this.#context, Role.Collective, messages.gatherValue, value, options);
  }

  /** The blocking form of {@link gatherValue}. */
  gatherValueSync<T>(value: T, options?: CallOptions & RootOptions): T[] | null {
    return callSync(this.#context, Role.Collective, messages.gatherValue, value, options);
  }

  /** Sends a copy of `value` to the next `recvValue` of `peer`. */
  sendValue(value: unknown, peer: number, options?: CallOptions): Promise<void> {
    return callAsync(this.#context, Role.Send, messages.sendValue, value, options, peer);
  }

  /** The blocking form of {@link sendValue}. */
  sendValueSync(value: unknown, peer: number, options?: CallOptions): void {
    callSync(this.#context, Role.Send, messages.sendValue, value, options, peer);
  }

  /** Receives the next value that `peer` sends. */
  recvValue<T = unknown>(peer: number, options?: CallOptions): Promise<T> {
    return callAsync(this.#context, Role.Receive, messages.recvValue, undefined, options, peer);
  }

  /** The blocking form of {@link recvValue}. */
  recvValueSync<T = unknown>(peer: number, options?: CallOptions): T {
    return callSync(this.#context, Role.Receive, messages.recvValue, undefined, options, peer);
  }

  /** Receives the next value from any rank, taking them in turn. */
  recvValueAny<T = unknown>(options?: CallOptions): Promise<{ peer: number; value: T }> {
    return callAsync(this.#context, Role.Receive, messages.recvValueAny, undefined, options);
  }

  /** The blocking form of {@link recvValueAny}. */
  recvValueAnySync<T = unknown>(options?: CallOptions): { peer: number; value: T } {
    return callSync(this.#context, Role.Receive, messages.recvValueAny, undefined, options);
  }
}
