import type { Failure } from './failure.js';
import { isEcho } from './thrown.js';

/** The failures of a job that goes on without its failed ranks, and whether they add up to a failed job. */
export class Losses {
  /** The last failure of each rank that no replacement has made good. */
  readonly byRank = new Map<number, Failure>();
  #first: Failure | undefined;
  #anyFinished = false;

  /** The first failure that is not just the effect of another, or else the first. */
  get first(): Failure | undefined {
    return this.#first;
  }

  /** That failure, if no rank finished or one was brought down by the loss of another. */
  get fatal(): Failure | undefined {
    const survived = this.#anyFinished && ![...this.byRank.values()].some(({ thrown }) => isEcho(thrown));
    return survived ? undefined : this.#first;
  }

  add(failure: Failure): void {
    this.byRank.set(failure.rank, failure);
    if (!this.#first || (isEcho(this.#first.thrown) && !isEcho(failure.thrown))) this.#first = failure;
  }

  finished(rank: number): void {
    this.byRank.delete(rank);
    this.#anyFinished = true;
  }
}
