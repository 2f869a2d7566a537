// How the survivors agree on who is left. Each publishes the ranks that it counts as out, and adds those that are gone
// and those that the others name. A rank decides when all who are not out have named the same ones; whoever sees the
// decision of a rank that it does not count as out takes it over. So a death at any point leaves no two survivors
// with different answers.
import { Bulletin } from '../memory/bulletin.js';
import type { Fabric } from '../transports/fabric.js';
import { MEMBER_BYTES } from '../transports/geometry.js';
import type { Vote } from '../transports/remote.js';
import { isGone, ranksOf } from './presence.js';

/** Either the survivors and the region that each proposes, or that this rank is not among them. */
export type Decision = { readonly survivors: number[]; readonly regions: readonly number[] } | null;

export class Ballot {
  /** The ranks whose votes the last count lacked. */
  missing: number[] = [];
  readonly #fabric: Fabric;
  readonly #proposeRegion: () => number;
  readonly #bulletins = new Map<number, Bulletin<Vote[]>>();
  /** This round's, and the one before for ranks that are still in that. */
  #vote: Vote | undefined;
  #previous: Vote[] = [];
  #round = 1;

  constructor(fabric: Fabric, proposeRegion: () => number) {
    this.#fabric = fabric;
    this.#proposeRegion = proposeRegion;
  }

  /** Takes the agreement as far as it can go now. A round that is given up goes on at the next call. */
  count(excluded: readonly number[]): Decision | undefined {
    const fabric = this.#fabric;
    const { rank } = fabric;
    const round = this.#round;
    fabric.remote?.catchUp();
    // A rank decides before it leaves, so look in the opposite order.
    const gone = ranksOf(fabric).filter((other) => other !== rank && isGone(fabric, other));
    const out = new Set(this.#vote?.out);
    const votes = new Map<number, Vote>();
    for (const other of ranksOf(fabric).filter((candidate) => candidate !== rank && !out.has(candidate))) {
      const theirs = this.#votesOf(other);
      const vote = theirs.find((candidate) => candidate.round === round);
      if (vote?.regions) return this.#conclude({ ...vote, region: 0 });
      if (vote) votes.set(other, vote);
      // It could only get so far ahead without this rank.
      else if (theirs.some((later) => later.round > round)) out.add(rank);
    }

    for (const other of [...excluded, ...gone]) out.add(other);
    for (const [other, vote] of votes) if (!out.has(other)) for (const named of vote.out) out.add(named);
    // Each membership gets a region of its own, since a rank may use one that it decided on and then die.
    if (out.size !== this.#vote?.out.length) {
      this.#cast({ round, out: [...out].sort((a, b) => a - b), region: this.#proposeRegion() });
    }
    const own = this.#vote as Vote;
    if (out.has(rank)) return this.#conclude(own);

    votes.set(rank, own);
    const survivors = ranksOf(fabric).filter((other) => !out.has(other));
    // Every survivor's list is now part of ours.
    this.missing = survivors.filter((other) => votes.get(other)?.out.length !== out.size);
    if (this.missing.length > 0) return undefined;
    return this.#conclude({ ...own, regions: survivors.map((other) => votes.get(other)?.region as number) });
  }

  #conclude(vote: Vote): Decision {
    this.#cast(vote);
    this.#previous = [vote];
    this.#vote = undefined;
    this.#round++;
    const out = new Set(vote.out);
    if (!vote.regions || out.has(this.#fabric.rank)) return null;
    return { survivors: ranksOf(this.#fabric).filter((rank) => !out.has(rank)), regions: vote.regions };
  }

  #cast(vote: Vote): void {
    this.#vote = vote;
    const votes = [...this.#previous, vote];
    this.#bulletinOf(this.#fabric.rank).write(votes);
    this.#fabric.remote?.vote(votes);
  }

  #votesOf(rank: number): readonly Vote[] {
    const { neighbours, remote } = this.#fabric;
    return (neighbours[rank] ? this.#bulletinOf(rank).read() : remote?.votesOf(rank)) ?? [];
  }

  #bulletinOf(rank: number): Bulletin<Vote[]> {
    const fabric = this.#fabric;
    const bulletin =
      this.#bulletins.get(rank) ?? new Bulletin(fabric.member(rank) + MEMBER_BYTES, fabric.region.geometry.ballotBytes);
    this.#bulletins.set(rank, bulletin);
    return bulletin;
  }
}
