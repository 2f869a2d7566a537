import type { Job } from '../bootstrap/job.js';
import { Rendezvous } from '../bootstrap/rendezvous.js';
import { CollectiveError } from '../errors/collective-error.js';
import { formatRanks, groupRanks } from '../errors/ranks.js';
import { Leave } from './outcome.js';

/** How long ranks have to reach a test. */
export const JOIN_MS = 120_000;
const FOREVER = { timeout: Infinity };

/** Joins a meeting of the job's ranks that is apart from those of `init` and from those with another `topic`. */
export function meet(job: Job, topic: string): Promise<Rendezvous> {
  return Rendezvous.join({ ...job, topic }, { timeout: JOIN_MS });
}

/** The ranks of one test, and the harness's own channel between them. */
export class Team {
  readonly rank: number;
  readonly size: number;
  /** Resolves if any rank closes or dies before the test is over. */
  readonly broken: Promise<void>;

  readonly #steps: Rendezvous;
  readonly #tripwire: Rendezvous;
  #lastStep: Promise<unknown> = Promise.resolve();
  #unfinished = 0;
  #finishing = false;

  private constructor({ rank, size }: Job, steps: Rendezvous, tripwire: Rendezvous) {
    this.rank = rank;
    this.size = size;
    this.#steps = steps;
    this.#tripwire = tripwire;
    this.broken = new Promise((resolve) => {
      tripwire.allGather(null, FOREVER).catch(async () => {
        // The answer to a step may be on its way, and say more than this does.
        await this.#lastStep;
        if (!this.#finishing) resolve();
      });
    });
  }

  /** Resolves once every rank has joined. */
  static async join(job: Job, topic: string): Promise<Team> {
    // The tripwire counts one rank too many, so its exchange can end only by a rank leaving.
    const tripwire = await meet({ ...job, size: job.size + 1 }, `${topic} tripwire`);
    try {
      const steps = await meet(job, `${topic} steps`);
      await steps.allGather(null, { timeout: JOIN_MS });
      return new Team(job, steps, tripwire);
    } catch (error) {
      tripwire.close();
      throw error;
    }
  }

  /** Whether this rank is waiting for the others in a step, or was when the team broke. */
  get waiting(): boolean {
    return this.#unfinished > 0;
  }

  /** Every rank's value. All must be at a step of the same name. Throws {@link Leave} if the team has broken. */
  async step<T>(name: string, value: T): Promise<T[]> {
    // A value that JSON refuses is this rank's own error, not a broken team.
    const text = JSON.stringify({ value });
    const exchange = this.#lastStep.then(() => this.#steps.allGather({ name, text }, FOREVER)).catch(() => undefined);
    this.#lastStep = exchange;
    this.#unfinished++;
    const parts = await exchange;
    if (!parts) throw new Leave({ kind: 'interrupted' });
    this.#unfinished--;

    const groups = groupRanks(parts.map((part) => part.name));
    if (groups.length === 1) return parts.map((part) => JSON.parse(part.text).value);
    const where = groups.map(({ value, ranks }) => `${formatRanks(ranks)} reached ${value}`).join(', but ');
    const ranks = groups.slice(1).flatMap((group) => group.ranks);
    throw new CollectiveError('Mismatch', `Every rank must make the same collective calls to the harness: ${where}`, {
      ranks,
    });
  }

  /** Collective: an id for a new job of these ranks. */
  async newId(step: string): Promise<string> {
    return (await this.step(step, this.rank === 0 ? this.#steps.newId() : ''))[0];
  }

  /** The last step. */
  async finish(): Promise<void> {
    this.#finishing = true;
    await this.step('the end of the test', null);
  }

  close(): void {
    this.#steps.close();
    this.#tripwire.close();
  }
}
