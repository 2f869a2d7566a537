import type { Settings } from '../config/settings.js';
import { copyStanding, standingOf } from '../engine/call-log.js';
import { giveState, takeState } from '../memory/records.js';
import { views } from '../memory/window.js';
import { Left, Member } from '../transports/layout.js';
import type { Obstacle, Remote, SharedVerdict, Vote } from '../transports/remote.js';
import { catchUp } from './channel.js';
import type { Network } from './network.js';
import type { Enrolment, Report } from './notices.js';

const { i32 } = views;

/** A copy of a member's block has no verdict. */
const COPY_CELLS = Member.Verdict / 8;

/** One communicator's share of an endpoint's network. */
export class Outpost implements Remote {
  readonly unreachable = new Map<number, Obstacle>();
  readonly catchUp = catchUp;
  onVerdict = (_verdict: SharedVerdict): void => {};
  readonly #network: Network;
  readonly #enrolment: Enrolment;
  /** The communicator's ranks, by their numbers in the endpoint. */
  readonly #ranks: Map<number, number>;
  readonly #copies: number;
  /** The closed flag, then the socket words. The network thread writes those, so they last until it has done. */
  readonly #words: number;
  readonly #wordCells: number;
  readonly #dialled = new Set<number>();
  readonly #reports = new Map<number, Report>();

  constructor(network: Network, part: Pick<Enrolment, 'comm' | 'rank' | 'members' | 'member'>, settings: Settings) {
    const { comm, members } = part;
    this.#network = network;
    this.#ranks = new Map(members.map((member, rank) => [member, rank]));
    this.#copies = takeState(members.length * COPY_CELLS);
    this.#wordCells = 1 + Math.ceil(((settings.channels + 1) * members.length) / 2);
    this.#words = takeState(this.#wordCells);
    this.#enrolment = {
      ...part,
      closed: this.#words * 2,
      words: this.#words * 2 + 2,
      trafficClass: settings.config.trafficClass,
      heartbeatTimeout: settings.heartbeatTimeout,
    };
    network.outposts.set(comm, this);
    network.tell('enrol', this.#enrolment);
    for (const [member, left] of network.fates) this.hearFate(member, left);
  }

  member(rank: number): number {
    return (this.#copies + rank * COPY_CELLS) * 8;
  }

  socketWord(channel: number, peer: number): number {
    return (this.#enrolment.words + channel * this.#ranks.size + peer) * 4;
  }

  dial(channel: number, peer: number): void {
    const word = this.socketWord(channel, peer);
    if (!this.#dialled.has(word)) this.#network.tell('dial', this.#enrolment.comm, channel, peer);
    this.#dialled.add(word);
  }

  survey(turn: number): void {
    this.#network.tell('survey', this.#enrolment.comm, turn);
  }

  hasAnswered(rank: number, turn: number): boolean {
    return this.#reports.get(rank)?.answers.includes(turn) ?? false;
  }

  announce(verdict: SharedVerdict): void {
    this.#network.tell('announce', this.#enrolment.comm, verdict, standingOf(this.#enrolment.member));
  }

  vote(votes: readonly Vote[]): void {
    this.#network.tell('vote', this.#enrolment.comm, votes, standingOf(this.#enrolment.member));
  }

  votesOf(rank: number): readonly Vote[] | undefined {
    return this.#reports.get(rank)?.votes;
  }

  async sayGoodbye(): Promise<void> {
    await this.#network.ask('sayGoodbye', this.#enrolment.comm, standingOf(this.#enrolment.member)).catch(() => {});
  }

  leave(patience: number): void {
    const { comm, member, closed } = this.#enrolment;
    const left = this.#network.finish('leave', comm, standingOf(member), patience);
    Atomics.store(i32, closed, 1);
    this.#network.outposts.delete(comm);
    giveState(this.#copies, this.#ranks.size * COPY_CELLS);
    void left.then(() => giveState(this.#words, this.#wordCells));
  }

  hearReport(member: number, report: Report): void {
    const { standing, verdict } = report;
    const rank = this.#ranks.get(member) as number;
    copyStanding(this.member(rank), standing);
    this.#reports.set(rank, report);
    if (verdict) this.onVerdict(verdict);
  }

  /** A rank's own report of leaving says more. */
  hearFate(member: number, left: Left): void {
    const rank = this.#ranks.get(member);
    if (rank !== undefined) Atomics.compareExchange(i32, (this.member(rank) + Member.Left) / 4, Left.No, left);
  }
}
