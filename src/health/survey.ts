// The calls of ranks on other nodes are known only on request, which a rank makes when a collective drags on.
import type { Fabric } from '../transports/fabric.js';
import { isGone, ranksOf } from './presence.js';

/** A rank that has not answered by then is stopped, and its last report is as good as any. */
const PATIENCE_MS = 1000;

/** How long a collective waits before asking, in ms. It is longer in a large job, since every rank hears every answer. */
export function surveyDelay(size: number): number {
  return 100 + size / 4;
}

export class Survey {
  readonly #fabric: Fabric;
  #turn = 0;
  #since = 0;

  constructor(fabric: Fabric) {
    this.#fabric = fabric;
  }

  /** Asks about a turn, unless that is done, and says whether the answers are in. */
  isComplete(turn: number, now: number): boolean {
    const { remote } = this.#fabric;
    if (!remote) return true;
    if (turn !== this.#turn) {
      remote.survey(turn);
      this.#turn = turn;
      this.#since = now;
    }
    return now - this.#since >= PATIENCE_MS || ranksOf(this.#fabric).every((rank) => this.knows(rank));
  }

  /** Whether what this rank has of another's calls is up to date. */
  knows(rank: number): boolean {
    const fabric = this.#fabric;
    return Boolean(fabric.neighbours[rank] || fabric.remote?.hasAnswered(rank, this.#turn)) || isGone(fabric, rank);
  }
}
