// Posts one rank's reports on one communicator. While calls go well it posts nothing.
import { type Standing, standingOf } from '../../engine/call-log.js';
import { views } from '../../memory/window.js';
import type { SharedVerdict, Vote } from '../../transports/remote.js';
import type { Enrolment, Report } from '../notices.js';
import type { Relay } from './relay.js';

const { i32 } = views;

/** How soon a rank first tells those who ask of its progress. Everybody gets each report, so it is later in a large job. */
function intervalOf(size: number): number {
  return 25 + size / 4;
}

const MAX_PAUSE_MS = 300;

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
    const isNew = ![...this.#asks.values()].includes(asks);
    this.#asks.set(from, asks);
    if (!isNew) return;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#tick(0), 0);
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

  #tick(pause: number): void {
    for (const rank of this.#asks.keys()) if (this.#relay.board.isGone(rank)) this.#asks.delete(rank);
    if (this.#final || this.#verdict || this.#asks.size === 0) return;
    this.#post();
    const next = Math.max(Math.min(2 * pause, MAX_PAUSE_MS), intervalOf(this.#enrolment.members.length));
    this.#timer = setTimeout(() => this.#tick(next), next);
  }

  #post(given = this.#final): void {
    const { comm, members, member, closed } = this.#enrolment;
    const answers = [...new Set(this.#asks.values())];
    const standing = given ?? standingOf(member, Math.min(...answers));
    // The block may have been freed under us.
    if (!given && Atomics.load(i32, closed) !== 0) return;
    if (this.#ownAsk !== undefined && standing.finished >= Math.floor(this.#ownAsk)) this.#ownAsk = undefined;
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
