import { AssertionError } from 'node:assert';
import type { Communicator } from '../communicator/communicator.js';
import { init } from '../communicator/init.js';
import type { Stream } from '../communicator/stream.js';
import type { Config } from '../config/settings.js';
import { invalid } from '../errors/invalid.js';
import { formatRanks } from '../errors/ranks.js';
import { checkDelay, checkEnv } from '../launch/checks.js';
import { LEVELS, type Level } from '../log/logger.js';
import type { TransportName } from '../transports/transport.js';
import { changeEnv } from './environment.js';
import type { Guard } from './guards.js';
import type { LogCapture } from './logs.js';
import type { NodeRanks } from './nodes.js';
import { Leave } from './outcome.js';
import type { Scope } from './scope.js';
import { TransportFixture } from './transport-fixture.js';

const LOG_LEVELS = ['WARN', 'INFO', 'ABORT', 'TRACE'] as const;

/** A promise or a function is truthy whatever it stands for, so a check of one could never fail. */
function truthOf(condition: unknown): boolean {
  if (condition instanceof Promise || typeof condition === 'function')
    throw invalid('condition', 'a plain value', condition);
  return Boolean(condition);
}

/**
 * What a test's body gets on each rank. Every rank must make the collective calls, in the same order, and await them.
 * They use the harness's own channel, never a communicator.
 */
export class TestContext {
  readonly rank: number;
  readonly size: number;
  /** The nodes, in order of their lowest rank. */
  readonly nodes: readonly NodeRanks[];
  readonly nodeCount: number;
  /** This rank's index in `nodes`. */
  readonly node: number;
  readonly localRank: number;
  readonly localSize: number;
  /** Aborts when the test fails on any rank, or times out. */
  readonly signal: AbortSignal;

  readonly #scope: Scope;
  readonly #logLevel = LEVELS.indexOf(process.env.NCCL_DEBUG?.toUpperCase() as Level);

  /** @internal */
  constructor(scope: Scope, nodes: readonly NodeRanks[]) {
    this.#scope = scope;
    this.rank = scope.team.rank;
    this.size = scope.team.size;
    this.nodes = nodes;
    this.nodeCount = nodes.length;
    this.node = nodes.findIndex(({ ranks }) => ranks.includes(this.rank));
    this.localRank = nodes[this.node].ranks.indexOf(this.rank);
    this.localSize = nodes[this.node].ranks.length;
    this.signal = scope.signal;
  }

  /** The test's stream. Its work is waited for before anything is released, and its failure fails the test. */
  get stream(): Stream {
    return this.#live.stream;
  }

  /** Collective: a new communicator of all the ranks that are left, destroyed when the test ends. */
  async communicator(config: Config = {}): Promise<Communicator> {
    const job = await this.#scope.team.newJob('communicator()');
    return this.use(await init({ ...config, ...job, signal: this.signal }));
  }

  /** Collective: a communicator that uses only this transport, and the means to exercise it. Skips if there is none. */
  transport(kind: TransportName, config?: Config): Promise<TransportFixture> {
    return TransportFixture.open(this, kind, config);
  }

  /** Collective: skips the test on every rank if `condition` holds on any. */
  async skipIf(condition: unknown, reason = 'a prerequisite is not met'): Promise<void> {
    const reasons = await this.#scope.team.step('skipIf()', truthOf(condition) ? String(reason) : null);
    const ranks = reasons.flatMap((given, rank) => (given === null ? [] : [rank]));
    if (ranks.length === 0) return;
    const where = ranks.length < this.size ? ` (on ${formatRanks(ranks)})` : '';
    this.#leave(new Leave({ kind: 'skipped', reason: `${reasons[ranks[0]]}${where}` }));
  }

  /** Collective: fails the test, and takes every rank out of it, unless `condition` holds on all. */
  async assertAll(condition: unknown, message = 'assertAll() failed'): Promise<void> {
    // Made now, while the caller is on the stack.
    const error = truthOf(condition)
      ? undefined
      : new AssertionError({ message, operator: 'assertAll', stackStartFn: this.assertAll });
    const verdicts = await this.#scope.team.step('assertAll()', !error);
    const [first, ...others] = verdicts.flatMap((held, rank) => (held ? [] : [rank]));
    if (first === undefined) return;
    if (!error || this.rank !== first) return this.#leave(new Leave({ kind: 'interrupted' }));
    if (others.length > 0) error.message += ` (also failed on ${formatRanks(others)})`;
    this.#leave(error);
  }

  /** Collective: whether `condition` holds on every rank. */
  async allRanks(condition: unknown): Promise<boolean> {
    return (await this.#scope.team.step('allRanks()', truthOf(condition))).every(Boolean);
  }

  /** Collective: whether `condition` holds on any rank. */
  async anyRank(condition: unknown): Promise<boolean> {
    return (await this.#scope.team.step('anyRank()', truthOf(condition))).some(Boolean);
  }

  /** Collective: every rank's `value`, as JSON carries it, in rank order; `undefined` for one that is lost. */
  async allGather<T>(value: T): Promise<T[]> {
    return Array.from(await this.#scope.team.step('allGather()', value));
  }

  /** Collective: ends once every rank has called it. */
  async barrier(): Promise<void> {
    await this.#scope.team.step('barrier()', null);
  }

  /** Kills a rank, which does not fail the test. Any one rank calls it, as it does the other faults. */
  async kill(rank: number): Promise<void> {
    await this.#live.team.inflict({ kind: 'kill', rank });
  }

  /** Freezes a rank until {@link resume}. Collective calls go on without it, and the end of the test kills it. */
  async stop(rank: number): Promise<void> {
    await this.#live.team.inflict({ kind: 'stop', rank });
  }

  /** Lets a rank go on that was stopped or delayed. */
  async resume(rank: number): Promise<void> {
    await this.#live.team.inflict({ kind: 'resume', rank });
  }

  /** Freezes a rank for `ms`, and resolves as that begins. Collective calls wait for it. */
  async delay(rank: number, ms: number): Promise<void> {
    await this.#live.team.inflict({ kind: 'delay', rank, ms: checkDelay('ms', ms) });
  }

  /** Breaks a rank's network connections for good. It runs on, and collective calls still reach it. */
  async disconnect(rank: number): Promise<void> {
    await this.#live.team.inflict({ kind: 'disconnect', rank });
  }

  /**
   * Disposes of `resource` when the test ends, before those that were taken earlier, and returns it. Ignores `null`.
   * A communicator is also aborted as soon as the test fails, which frees the ranks that wait in it.
   */
  use<T extends Disposable | AsyncDisposable | null | undefined>(resource: T): T {
    if (resource === null || resource === undefined) return resource;
    const held: Partial<Disposable & AsyncDisposable & Pick<Communicator, 'abort'>> = resource;
    const dispose = held[Symbol.asyncDispose] ?? held[Symbol.dispose];
    if (!dispose) throw invalid('resource', 'disposable', resource);
    const abort = () => held.abort?.('the test has failed');
    if (this.signal.aborted) abort();
    this.signal.addEventListener('abort', abort);
    this.defer(() => dispose.call(resource));
    return resource;
  }

  /** Calls `release` when the test ends, however it ends, in the same order as {@link use}. */
  defer(release: () => unknown): Guard {
    if (typeof release !== 'function') throw invalid('release', 'a function', release);
    return this.#live.resources.add(release);
  }

  /** Collective: does now what the end of the test would do to the stream and to what `use` and `defer` hold. */
  async cleanup(): Promise<void> {
    await this.#scope.team.step('cleanup()', null);
    await this.#scope.release();
    await this.#scope.team.step('the end of cleanup()', null);
  }

  /** Changes this rank's environment until the test ends or the result is disposed of. `undefined` unsets. */
  setEnv(variables: Readonly<Record<string, string | undefined>>): Disposable {
    const { surroundings } = this.#live;
    for (const [name, value] of Object.entries(checkEnv('variables', variables))) {
      if (name in process.env && process.env[name] !== value) this.log(`Overriding ${name}`, 'INFO');
    }
    const restore = changeEnv(variables);
    surroundings.add(restore);
    return { [Symbol.dispose]: restore };
  }

  /** Captures the log of the communicators that this rank creates from now on. `NCCL_DEBUG` says what they log. */
  captureLog(): LogCapture {
    return this.#live.captureLog();
  }

  /** Prints a line. Given a `level`, only if `NCCL_DEBUG` included it when the test began. */
  log(message: string, level?: (typeof LOG_LEVELS)[number]): void {
    if (level !== undefined && !LOG_LEVELS.includes(level)) throw invalid('level', LOG_LEVELS.join(', '), level);
    if (level && LEVELS.indexOf(level) > this.#logLevel) return;
    const host = this.nodeCount > 1 ? `${this.nodes[this.node].host}:` : '';
    // Our own launcher puts the rank in front of every line.
    const rank = process.env.TSCCL_RANK === undefined ? `[${this.rank}] ` : '';
    console.log(`${host}${rank}TEST ${level ?? 'INFO'} ${message}`);
  }

  get #live(): Scope {
    if (this.#scope.ended) throw new Leave({ kind: 'interrupted' });
    return this.#scope;
  }

  #leave(error: Error): never {
    this.#scope.report(error);
    throw error;
  }
}
