import { totalmem } from 'node:os';
import type { ResolvedConfig } from '../config/settings.js';
import { CollectiveError } from '../errors/collective-error.js';
import { invalid } from '../errors/invalid.js';
import { published } from '../health/verdict.js';
import type { DType } from '../kernels/table.js';
import { Subsystem } from '../log/logger.js';
import { allocate } from '../memory/heap.js';
import { confirmGrowth } from './admission.js';
import { namedType } from './arguments.js';
import { startAuditing } from './audit.js';
import { abort, destroy, leaveOnExit } from './closing.js';
import { Context, errorOf, openContexts } from './context.js';
import { attachDevice } from './devices.js';
import { fail, usersOf } from './failure.js';
import { findNewcomers, type GrowOptions } from './grow.js';
import { logInit, logTopology } from './log-lines.js';
import { Operations } from './operations.js';
import { findSurvivors, type ShrinkOptions } from './shrink.js';
import { declaredTypes, forget, remember, Span } from './span.js';
import { type Child, findChild, type SplitOptions } from './split.js';
import { peersOf, topologyOf } from './topology.js';
import type { AnyArray, ArrayOf, Peer, Topology, TypedArray } from './types.js';

/** One rank's handle on a set of ranks. Get one from `init`, `initAll`, `launch`, `split`, `shrink` or `grow`. */
export class Communicator extends Operations implements AsyncDisposable {
  readonly rank: number;
  readonly size: number;
  /** This rank's place among the ranks of its node, and their number. */
  readonly localRank: number;
  readonly localSize: number;
  readonly nodeCount: number;
  /** The configuration in force, after the environment and conf files. */
  readonly config: ResolvedConfig;
  /** The number of lanes that a long collective's chunks rotate through. */
  readonly channels: number;
  /** Each rank: where it runs, and the transport to it. */
  readonly peers: readonly Peer[];
  readonly topology: Topology;
  /** Each rank's number in the parent; `null` for a newcomer, and in a communicator that has none. */
  readonly parentRanks: readonly (number | null)[];
  readonly #context: Context;
  #error: CollectiveError | undefined;
  #destroyed: Promise<void> | undefined;

  /** @internal */
  constructor(origin: string, { membership, settings, parentRanks }: Child) {
    const context = new Context(membership, settings);
    super(context);
    startAuditing();
    leaveOnExit();
    this.#context = context;
    this.rank = context.rank;
    this.size = context.size;
    this.config = settings.config;
    this.channels = settings.channels;
    this.peers = peersOf(context);
    this.topology = topologyOf(context);
    this.parentRanks = Object.freeze(parentRanks);
    const onThisNode = ({ node }: Peer) => node === this.peers[this.rank].node;
    this.localRank = this.peers.slice(0, this.rank).filter(onThisNode).length;
    this.localSize = this.peers.filter(onThisNode).length;
    this.nodeCount = new Set(this.peers.map(({ node }) => node)).size;

    logInit(context, origin, 'START');
    logTopology(context, this.topology);
    if (!settings.runtimeConnect) context.planner.connectAll();
    logInit(context, origin, 'COMPLETE');
  }

  /** @internal Every rank calls it before using a new communicator. */
  async withDevice(grown = false): Promise<this> {
    try {
      if (grown) await confirmGrowth(this.#context);
      if (this.config.device === undefined) return this;
      await attachDevice(this.#context, this.localRank);
    } catch (error) {
      this.abort(error);
      throw error;
    }
    return Object.assign(this, { peers: peersOf(this.#context) });
  }

  /** The algorithms that have been used, and so are connected. */
  get connectedAlgorithms(): string[] {
    return [...this.#context.planner.connected];
  }

  /** The failure that has made this communicator unusable, if any. */
  get error(): CollectiveError | undefined {
    const context = this.#context;
    const verdict = !context.failure && openContexts.has(context) && published(context.fabric);
    if (verdict) fail(context, verdict);
    this.#error ??= context.failure && errorOf(context.failure);
    return this.#error;
  }

  /**
   * A zeroed array in memory that peers read directly, which is the fastest kind. It outlives the communicator and
   * works on any other. Garbage collection releases it.
   */
  alloc<D extends DType>(dtype: D, length: number): ArrayOf[D] {
    const type = namedType(dtype);
    if (!Number.isSafeInteger(length) || length < 0 || length * type.bytes > totalmem()) {
      throw invalid('length', "a whole number of elements that fits in this machine's memory", length);
    }
    try {
      const buffer = allocate(length * type.bytes);
      declaredTypes.set(buffer, type);
      return new (type.array as Uint8ArrayConstructor)(buffer) as ArrayOf[D];
    } catch (cause) {
      throw new CollectiveError('SystemError', `Cannot allocate ${length} × ${dtype}: ${(cause as Error).message}`, {
        cause,
      });
    }
  }

  /** Releases an array made by `alloc` now. It then reads as zeros, and writing to it harms nothing. */
  free(array: TypedArray): void {
    const { allocation } = new Span(array, 'array');
    if (!allocation || array.byteLength !== array.buffer.byteLength)
      throw invalid('array', 'a whole array made by comm.alloc()', array);
    if (usersOf(new Set([allocation])).length > 0) {
      throw new CollectiveError('InvalidUsage', '`array` is in use by an operation; await that before freeing it');
    }
    allocation.free();
  }

  /** Has the library keep what it works out about an array, until the handle is disposed. It never changes a result. */
  register(array: AnyArray): Disposable {
    // A device array already keeps all that is known of it.
    if (this.#context.device?.takes(array, undefined)) return { [Symbol.dispose]() {} };
    const span = new Span(array, 'array');
    const { localRegister, log } = this.#context.settings;
    if (localRegister) {
      remember(span);
      log.info(Subsystem.REG, `register comm ${this.#context.handle} size ${span.array.byteLength}`);
    }
    return { [Symbol.dispose]: () => forget(span) };
  }

  /**
   * Divides the ranks into child communicators. Every rank calls it.
   * @example
   * await using row = await comm.split({ color: Math.floor(comm.rank / width) });
   */
  split(options: SplitOptions & { color: number }): Promise<Communicator>;
  split(options: SplitOptions): Promise<Communicator | null>;
  split(options: SplitOptions): Promise<Communicator | null> {
    return this.#derive('ncclCommSplit', findChild(this.#context, options));
  }

  /**
   * A communicator of the ranks that are left, in their old order; `null` for a rank that is excluded. Every rank that
   * is to stay calls it, usually after a failure, and all get the same answer.
   * @example
   * comm = await comm.shrink({ exclude: error.ranks });
   */
  shrink(options?: ShrinkOptions): Promise<Communicator | null> {
    return this.#derive('ncclCommShrink', findSurvivors(this.#context, options));
  }

  /**
   * A larger communicator, in which members keep their ranks and newcomers follow. Every member calls it. If it fails
   * for want of newcomers, this communicator is still usable.
   */
  grow(options: GrowOptions): Promise<Communicator> {
    return this.#derive('ncclCommGrow', findNewcomers(this.#context, options)) as Promise<Communicator>;
  }

  async #derive(origin: string, finding: Promise<Child | null>): Promise<Communicator | null> {
    const { endpoint } = this.#context;
    // The parent may be destroyed before the exchange is read.
    const held = openContexts.has(this.#context);
    if (held) endpoint.retain();
    try {
      const child = await finding;
      return child && new Communicator(origin, child).withDevice(origin === 'ncclCommGrow');
    } finally {
      if (held) endpoint.release();
    }
  }

  /**
   * Finishes this rank's work, cancels its unmatched receives and frees the communicator. It never waits for other
   * ranks to destroy theirs. It rejects only to report a `Mismatch` that no operation has.
   */
  destroy(): Promise<void> {
    if (this.#destroyed) return this.#destroyed.catch(() => {});
    this.#destroyed = destroy(this.#context);
    return this.#destroyed;
  }

  /** Fails the communicator at once, here and on its peers, and frees it. */
  abort(reason?: unknown): void {
    abort(this.#context, reason);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.destroy();
  }
}
