import { totalmem } from 'node:os';
import { type Terms, termsOf } from '../bootstrap/join.js';
import {
  type Config,
  checkAgreement,
  type ResolvedConfig,
  resolveSettings,
  type Settings,
} from '../config/settings.js';
import { CollectiveError } from '../errors/collective-error.js';
import { invalid } from '../errors/invalid.js';
import { published } from '../health/verdict.js';
import type { DType } from '../kernels/table.js';
import { Subsystem } from '../log/logger.js';
import { allocate } from '../memory/heap.js';
import { Kind } from '../plan/fingerprint.js';
import { namedType } from './arguments.js';
import { startAuditing } from './audit.js';
import { abort, destroy, leaveOnExit } from './closing.js';
import { Context, errorOf, type Membership, openContexts } from './context.js';
import { callAsync } from './dispatch.js';
import { fail, usersOf } from './failure.js';
import { logInit, logTopology } from './log-lines.js';
import { allGatherValue } from './messages.js';
import { Operations } from './operations.js';
import { Role } from './planner.js';
import { declaredTypes, forget, remember, Span } from './span.js';
import { peersOf, topologyOf } from './topology.js';
import type { ArrayOf, CallOptions, Peer, Topology, TypedArray } from './types.js';

export interface SplitOptions extends Pick<CallOptions, 'timeout' | 'signal'> {
  /** Ranks that give the same whole number form a child. `null` takes part, but joins none. */
  color: number | null;
  /** Orders the ranks of a child; ties keep their order in the parent. */
  key?: number;
  /** Merges over the parent's. */
  config?: Config;
}

interface SplitCard {
  readonly color: number | null;
  readonly key: number;
  readonly terms: Terms;
  readonly region: number;
}

/** One rank's handle on a set of ranks. Get one from `init`, `initAll`, `launch` or `split`. */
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
  /** Each rank's number in the parent; `null` in a communicator that has none. */
  readonly parentRanks: readonly (number | null)[];
  readonly #context: Context;
  #error: CollectiveError | undefined;
  #destroyed: Promise<void> | undefined;

  /** @internal */
  constructor(origin: string, membership: Membership, settings: Settings, parentRanks?: readonly number[]) {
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
    this.parentRanks = Object.freeze(parentRanks ?? this.peers.map(() => null));
    const onThisNode = ({ node }: Peer) => node === this.peers[this.rank].node;
    this.localRank = this.peers.slice(0, this.rank).filter(onThisNode).length;
    this.localSize = this.peers.filter(onThisNode).length;
    this.nodeCount = new Set(this.peers.map(({ node }) => node)).size;

    logInit(context, origin, 'START');
    logTopology(context, this.topology);
    if (!settings.runtimeConnect) context.planner.connectAll();
    logInit(context, origin, 'COMPLETE');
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
    if (usersOf(allocation).length > 0) {
      throw new CollectiveError('InvalidUsage', '`array` is in use by an operation; await that before freeing it');
    }
    allocation.free();
  }

  /** Has the library keep what it works out about an array, until the handle is disposed. It never changes a result. */
  register(array: TypedArray): Disposable {
    const span = new Span(array, 'array');
    const { localRegister, log } = this.#context.settings;
    if (localRegister) {
      remember(span);
      log.info(Subsystem.REG, `register comm ${this.#context.handle} size ${array.byteLength}`);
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
  async split(options: SplitOptions): Promise<Communicator | null> {
    const parent = this.#context;
    const { endpoint } = parent;
    let settings = parent.settings;
    const prepare = () => {
      if (typeof options !== 'object' || options === null)
        throw invalid('options', 'an object such as { color }', options);
      const { color, key = parent.rank, config, ...limits } = options;
      if (color !== null && !Number.isSafeInteger(color)) throw invalid('color', 'a whole number or null', color);
      if (!Number.isFinite(key)) throw invalid('key', 'a number', key);
      settings = resolveSettings(config, parent.settings);
      const card: SplitCard = { color, key, terms: termsOf(settings), region: endpoint.proposeRegion() };
      return allGatherValue(parent, card, limits, Kind.Split);
    };
    // The parent may be destroyed before the exchange is read.
    const held = openContexts.has(parent);
    if (held) endpoint.retain();
    try {
      const cards = await callAsync<SplitCard[]>(parent, Role.Collective, prepare, undefined, undefined);
      const { color } = cards[parent.rank];
      if (color === null) return null;
      const ranks = [...cards.keys()]
        .filter((rank) => cards[rank].color === color)
        .sort((a, b) => cards[a].key - cards[b].key);
      const terms = ranks.map((rank) => cards[rank].terms);
      checkAgreement(terms.map(({ agreed }) => agreed));
      const members = ranks.map((rank) => parent.members[rank]);
      return new Communicator(
        'ncclCommSplit',
        { endpoint, members, terms, region: cards[ranks[0]].region },
        settings,
        ranks,
      );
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
