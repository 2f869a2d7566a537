import { Rendezvous } from '../bootstrap/rendezvous.js';
import type { Job } from '../bootstrap/seat.js';
import { checkRank } from '../communicator/arguments.js';
import { CollectiveError } from '../errors/collective-error.js';
import { formatRanks, groupRanks } from '../errors/ranks.js';
import { Leave } from './outcome.js';
import type { Fault } from './referee.js';

/** How long ranks have to reach a test. */
export const JOIN_MS = 120_000;
const FOREVER = { timeout: Infinity };

/** Joins a meeting of the job's ranks that is apart from those of `init` and from those with another `topic`. */
export function meet(job: Job, topic: string): Promise<Rendezvous> {
  return Rendezvous.join({ ...job, topic }, { timeout: JOIN_MS });
}

/** What a rank brings to a step. */
export interface Part {
  readonly name: string;
  readonly text: string;
}

/** What carries a team's steps. */
export interface Channel {
  /** Resolves once a rank has left that should not have. */
  readonly broken: Promise<unknown>;
  /** Null for a rank that the step went on without. */
  allGather(part: Part): Promise<(Part | null)[]>;
  newId(): string;
  inflict?(fault: Fault): Promise<void>;
  close(): void;
}

/** A channel through rank 0, which needs every rank. */
export async function meetAsTeam(job: Job, topic: string): Promise<Channel> {
  // The tripwire counts one rank too many, so its exchange can end only by a rank leaving.
  const tripwire = await meet({ ...job, size: job.size + 1 }, `${topic} tripwire`);
  try {
    const steps = await meet(job, `${topic} steps`);
    await steps.allGather(null, { timeout: JOIN_MS });
    return {
      broken: tripwire.allGather(null, FOREVER).catch(() => {}),
      allGather: (part) => steps.allGather(part, FOREVER),
      newId: () => steps.newId(),
      close() {
        steps.close();
        tripwire.close();
      },
    };
  } catch (error) {
    tripwire.close();
    throw error;
  }
}

/** The ranks of one test, and the harness's own channel between them. */
export class Team {
  readonly rank: number;
  readonly size: number;
  /** Resolves if any rank closes or dies before the test is over, unless it was meant to. */
  readonly broken: Promise<void>;

  readonly #channel: Channel;
  #lastStep: Promise<unknown> = Promise.resolve();
  #unfinished = 0;
  #finishing = false;

  constructor({ rank, size }: Job, channel: Channel) {
    this.rank = rank;
    this.size = size;
    this.#channel = channel;
    this.broken = new Promise((resolve) => {
      void channel.broken.then(async () => {
        // The answer to a step may be on its way, and say more than this does.
        await this.#lastStep;
        if (!this.#finishing) resolve();
      });
    });
  }

  /** Whether this rank is waiting for the others in a step, or was when the team broke. */
  get waiting(): boolean {
    return this.#unfinished > 0;
  }

  /**
   * Every rank's value, with a hole for one that was killed or is stopped. All must be at a step of the same name.
   * Throws {@link Leave} if the team has broken.
   */
  async step<T>(name: string, value: T): Promise<T[]> {
    // A value that JSON refuses is this rank's own error, not a broken team.
    const text = JSON.stringify({ value });
    const exchange = this.#lastStep.then(() => this.#channel.allGather({ name, text })).catch(() => undefined);
    this.#lastStep = exchange;
    this.#unfinished++;
    const parts = await exchange;
    if (!parts) throw new Leave({ kind: 'interrupted' });
    this.#unfinished--;

    const groups = groupRanks(parts.map((part) => part?.name));
    const values = new Array<T>(this.size);
    for (const [rank, part] of parts.entries()) if (part) values[rank] = JSON.parse(part.text).value;
    if (groups.length === 1) return values;
    const where = groups.map(({ value, ranks }) => `${formatRanks(ranks)} reached ${value}`).join(', but ');
    const ranks = groups.slice(1).flatMap((group) => group.ranks);
    throw new CollectiveError('Mismatch', `Every rank must make the same collective calls to the harness: ${where}`, {
      ranks,
    });
  }

  /** Collective: this rank's place in a new job of the ranks that take part. */
  async newJob(step: string): Promise<{ id: string; rank: number; size: number }> {
    const ids = await this.step(step, this.#channel.newId());
    const ranks = ids.flatMap((_, rank) => rank);
    return { id: ids[ranks[0]], rank: ranks.indexOf(this.rank), size: ranks.length };
  }

  async inflict(fault: Fault): Promise<void> {
    checkRank(fault.rank, 'rank', this.size);
    if (!this.#channel.inflict) {
      throw new CollectiveError('InvalidUsage', `${fault.kind}() needs \`faults: true\` among the test's options`);
    }
    await this.#channel.inflict(fault);
  }

  /** The last step. */
  async finish(): Promise<void> {
    this.#finishing = true;
    await this.step('the end of the test', null);
  }

  close(): void {
    this.#channel.close();
  }
}
