// Posts one rank's reports on one communicator. While calls go well it posts nothing.
import { type Standing, standingOf } from '../../engine/call-log.js';
import { views } from '../../memory/window.js';
import type { SharedVerdict, Vote } from '../../transports/remote.js';
import type { Enrolment, Report } from '../notices.js';
import type { Relay } from './relay.js';

const { i32 } = views;

/** How often a rank tells those who ask of its progress. Everybody gets each report, so it is less often in a large job. */
function intervalOf(size: number): number {
  return 25 + size / 4;
}

export class Reporter {
  readonly #enrolment: Enrolment;
  readonly #relay: Relay;
  /** The turn that each rank is stuck in. */
  readonly #asks = new Map<number, number>();
  #ownAsk: number | undefined;
  #verdict: SharedVerdict | undefined;
  #votes: readonly Vote[] | undefined;
  /** Set once the rank has left. */
  #final: Standing | undefined;
  #posted = '';
  #timer: NodeJS.Timeout | undefined;

  constructor(enrolment: Enrolment, relay: Relay) {
    this.#enrolment = enrolment;
    this.#relay = relay;
  }

  hear(from: number, { asks }: Report): void {
    if (asks === undefined) return void this.#asks.delete(from);
    this.#asks.set(from, asks);
    this.#timer ??= setTimeout(() => this.#tick(), 0);
  }

  ask(turn: number): void {
    this.#ownAsk = turn;
    this.#post();
  }

  announce(verdict: SharedVerdict, standing: Standing): void {
    this.#verdict = verdict;
    this.#ownAsk = undefined;
    this.#post(standing);
  }

  vote(votes: readonly Vote[], standing: Standing): void {
    this.#votes = votes;
    this.#post(this.#final ?? standing);
  }

  leave(standing: Standing): void {
    this.#final = standing;
    this.#ownAsk = undefined;
    this.#post();
  }

  #tick(): void {
    for (const rank of this.#asks.keys()) if (this.#relay.board.isGone(rank)) this.#asks.delete(rank);
    if (this.#final || this.#verdict || this.#asks.size === 0) {
      this.#timer = undefined;
      return;
    }
    this.#post();
    this.#timer = setTimeout(() => this.#tick(), intervalOf(this.#enrolment.members.length));
  }

  #post(given = this.#final): void {
    const { comm, members, member, closed } = this.#enrolment;
    const answers = [...new Set(this.#asks.values())];
    const standing = given ?? standingOf(member, Math.min(...answers));
    // The block may have been freed under us.
    if (!given && Atomics.load(i32, closed) !== 0) return;
    if (this.#ownAsk !== undefined && standing.finished >= this.#ownAsk) this.#ownAsk = undefined;
    const report = {
      comm,
      size: members.length,
      standing,
      asks: this.#ownAsk,
      answers,
      verdict: this.#verdict,
      votes: this.#votes,
    };
    const text = JSON.stringify(report);
    if (text === this.#posted) return;
    this.#posted = text;
    this.#relay.post({ report });
  }
}
