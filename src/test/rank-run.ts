import { once } from 'node:events';
import { CollectiveError } from '../errors/collective-error.js';
import { TestContext } from './context.js';
import { within } from './deadline.js';
import { changeEnv } from './environment.js';
import { keepRankLog } from './logs.js';
import { describeNodes, groupByNode, thisHost } from './nodes.js';
import { envOfRank, type TestSpec } from './options.js';
import { failedWith, isOwnFailure, Leave, type Outcome, timedOut } from './outcome.js';
import { unmetRequirements } from './requirements.js';
import { Scope } from './scope.js';
import type { Team } from './team.js';

/** A test's body. It runs on every rank. */
export type TestBody = (t: TestContext) => unknown;

/** Once a test is lost, how long its body gets to unwind, and then how long its guards get. */
export const WIND_DOWN_MS = 500;
/** How long after its timeout a rank that still has an event loop has given its outcome. */
export const OVERTIME_MS = 4 * WIND_DOWN_MS;

/** An outcome replaces one that says less. */
function weightOf(outcome: Outcome): number {
  if (isOwnFailure(outcome) || outcome.kind === 'timedOut') return 4;
  return ['passed', 'skipped', 'interrupted', 'failed'].indexOf(outcome.kind);
}

/** Sends stray errors to `handler` alone, so that they fail the test on every rank. Returns the way back. */
function catchStrayErrors(handler: (error: unknown) => void): () => void {
  const emitter: NodeJS.EventEmitter = process;
  const others = ['uncaughtException', 'unhandledRejection'].map(
    (event) => [event, emitter.rawListeners(event)] as const,
  );
  for (const [event] of others) emitter.removeAllListeners(event).on(event, handler);
  return () => {
    for (const [event, listeners] of others) {
      emitter.off(event, handler);
      for (const listener of listeners) emitter.on(event, listener as () => void);
    }
  };
}

/** One rank's part in one test. */
export class RankRun {
  readonly #spec: TestSpec;
  readonly #team: Team;
  readonly #scope: Scope;
  readonly #onChange: (outcome: Outcome) => void;
  #outcome: Outcome = { kind: 'passed' };
  #deadline = Infinity;
  #unwound = false;

  /** @param onChange Hears at once when the test is lost, in case the rank does not live to return it. */
  constructor(spec: TestSpec, team: Team, onChange: (outcome: Outcome) => void = () => {}) {
    this.#spec = spec;
    this.#team = team;
    this.#onChange = onChange;
    this.#scope = new Scope(spec.name, team, (error) => this.#onError(error));
  }

  /** Leaves the test because of something that happened elsewhere. */
  interrupt(): void {
    const atFault = performance.now() >= this.#deadline && !this.#team.waiting && !this.#unwound;
    this.#conclude(atFault ? timedOut() : { kind: 'interrupted' });
  }

  /** Runs the body and releases what it took. Never rejects. */
  async run(body: TestBody): Promise<Outcome> {
    const scope = this.#scope;
    const restoreHandlers = catchStrayErrors((error) => this.#onError(error));
    this.#deadline = performance.now() + this.#spec.timeout;
    let timer = setTimeout(() => {
      // A rank that is waiting for the others gives them the chance to own up.
      if (this.#team.waiting) timer = setTimeout(() => this.#onTimeout(), WIND_DOWN_MS);
      else this.#onTimeout();
    }, this.#spec.timeout);
    void this.#team.broken.then(() => this.interrupt());

    const finished = this.#perform(body);
    await Promise.race([finished, once(scope.signal, 'abort')]);
    await within(WIND_DOWN_MS, finished);
    await within(
      WIND_DOWN_MS,
      scope.release().catch((error) => this.#onError(error)),
    );

    clearTimeout(timer);
    this.#team.close();
    await scope.end();
    restoreHandlers();
    return this.#outcome;
  }

  /** The GPU back end is loaded only for a test that asks for it. */
  async #fewestDevices(): Promise<number> {
    const { Device } = await import('../gpu/index.js');
    return Math.min(...(await this.#team.step('the count of devices', Device.count())));
  }

  async #perform(body: TestBody): Promise<void> {
    const onError = (error: unknown) => this.#onError(error);
    await this.#enter().then(body).catch(onError);
    await this.#scope.release().catch(onError);
    // No timer fires during a blocking call.
    if (performance.now() > this.#deadline && !this.#scope.signal.aborted) this.#conclude(timedOut());
    this.#unwound = true;
    if (!this.#scope.signal.aborted) await this.#team.finish().catch(onError);
  }

  /** Sets up the environment, finds the nodes and checks the requirements. Every rank reaches the same answer. */
  async #enter(): Promise<TestContext> {
    const spec = this.#spec;
    const { rank, size } = this.#team;
    this.#scope.surroundings.add(changeEnv(envOfRank(spec, rank, size)));
    this.#scope.surroundings.add(keepRankLog(spec.name, rank));
    const nodes = groupByNode(await this.#team.step(`the start of "${spec.name}"`, thisHost()));
    const t = new TestContext(this.#scope, nodes);
    const requires = { ...spec.requires, minNodes: Math.max(spec.requires.minNodes ?? 1, spec.nodes ?? 1) };
    const world = { ranks: size, nodes: nodes.length, devices: requires.devices ? await this.#fewestDevices() : 0 };
    if (rank === 0) {
      for (const line of describeNodes(nodes, size)) t.log(line, 'INFO');
      t.log(`Requirements: ${JSON.stringify(requires)}; actual: ${JSON.stringify(world)}`, 'INFO');
    }
    const unmet = unmetRequirements(requires, world).map((need) => `REQUIREMENT NOT MET: ${need}`);
    if (unmet.length === 0) return t;
    throw new Leave({ kind: 'skipped', reason: `${unmet.join('; ')} (NCCL_DEBUG=INFO shows where the ranks are)` });
  }

  #onTimeout(): void {
    // A timer may fire a fraction of a millisecond early.
    this.#deadline = 0;
    this.interrupt();
  }

  #onError(error: unknown): void {
    const byOurAbort =
      error instanceof CollectiveError ? error.code === 'Aborted' : (error as Error)?.name === 'AbortError';
    if (error instanceof Leave) this.#conclude(error.outcome);
    else if (!(this.#scope.signal.aborted && byOurAbort)) this.#conclude(failedWith(error));
  }

  #conclude(outcome: Outcome): void {
    if (weightOf(outcome) <= weightOf(this.#outcome)) return;
    this.#outcome = outcome;
    if (outcome.kind === 'skipped') return;
    this.#onChange(outcome);
    // Between them, these wake every other rank, whether it waits in a communicator, in the harness or elsewhere.
    this.#scope.abort();
    this.#team.close();
  }
}
