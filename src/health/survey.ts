// The calls of ranks on other nodes are known only on request, which a rank makes when a collective drags on.
import type { Fabric } from '../transports/fabric.js';
import { isGone, ranksOf } from './presence.js';

/** A rank that has not answered by then is stopped, and its last report is as good as any. */
const PATIENCE_MS = 1000;

/** How long a collective waits before asking, in ms. It is longer in a large job, since every rank hears every answer. */
export function surveyDelay(size: number): number {
  return 100 + size / 4;
}

/** Added to a turn, this makes a second question about it, which earlier answers do not count for. */
const AGAIN = 0.5;

export class Survey {
  readonly #fabric: Fabric;
  #question = 0;
  #since = 0;

  constructor(fabric: Fabric) {
    this.#fabric = fabric;
  }

  /** Asks about a turn, unless that is done, and says whether the answers are in. */
  isComplete(turn: number, now: number): boolean {
    if (!this.#fabric.remote) return true;
    if (turn !== Math.floor(this.#question)) this.#ask(turn, now);
    return now - this.#since >= PATIENCE_MS || ranksOf(this.#fabric).every((rank) => this.knows(rank));
  }

  /** Asks once more in time for a deadline, since a rank may have stopped after it answered. */
  prepareFor(deadline: number, turn: number, now: number): void {
    if (now >= deadline - PATIENCE_MS && this.#question !== turn + AGAIN) this.#ask(turn + AGAIN, now);
  }

  /** Whether what this rank has of another's calls is up to date. */
  knows(rank: number): boolean {
    const fabric = this.#fabric;
    return Boolean(fabric.neighbours[rank] || fabric.remote?.hasAnswered(rank, this.#question)) || isGone(fabric, rank);
  }

  /** Whether a rank that is in a call has not been seen waiting lately, as one that is stopped or starved would not. */
  isFrozen(rank: number): boolean {
    return this.#fabric.neighbours[rank]?.hasLostPulse ?? !this.#fabric.remote?.hasAnswered(rank, this.#question);
  }

  #ask(question: number, now: number): void {
    this.#fabric.remote?.survey(question);
    this.#question = question;
    this.#since = now;
  }
}
