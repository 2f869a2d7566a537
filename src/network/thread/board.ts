import { Left } from '../../transports/layout.js';
import type { Notice } from '../notices.js';

/**
 * The notices that still matter. Each rank's arrive in order, since every link passes on what it has in order, so one
 * number for each rank tells which are new.
 */
export class Board {
  readonly #latest = new Map<number, number>();
  readonly #fates = new Map<number, Notice>();
  readonly #waits = new Map<number, Notice>();
  readonly #reports = new Map<number, { byRank: Map<number, Notice>; left: Set<number> }>();

  /** Says whether the notice is new. */
  add(notice: Notice): boolean {
    const { from, serial, report, fate } = notice;
    if (!(serial > (this.#latest.get(from) ?? 0))) return false;
    this.#latest.set(from, serial);
    if (fate && (!this.#fates.has(fate.rank) || from === fate.rank)) this.#fates.set(fate.rank, notice);
    if (notice.waits) this.#waits.set(from, notice);
    if (!report) return true;

    const reports = this.#reports.get(report.comm) ?? { byRank: new Map(), left: new Set() };
    reports.byRank.set(from, notice);
    if (report.standing.left !== Left.No) reports.left.add(from);
    if (reports.left.size < report.size) this.#reports.set(report.comm, reports);
    else this.#reports.delete(report.comm);
    return true;
  }

  isGone(rank: number): boolean {
    return this.#fates.has(rank);
  }

  about(comm: number): Notice[] {
    return [...(this.#reports.get(comm)?.byRank.values() ?? [])];
  }

  all(): Notice[] {
    const reports = [...this.#reports.keys()].flatMap((comm) => this.about(comm));
    return [...this.#fates.values(), ...this.#waits.values(), ...reports].sort((a, b) => a.serial - b.serial);
  }
}
