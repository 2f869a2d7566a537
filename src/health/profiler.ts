import type { Settings } from '../config/settings.js';
import { lastFinished } from '../engine/call-log.js';
import { timingOf } from '../engine/timings.js';
import { type Logger, Subsystem } from '../log/logger.js';
import { Kind, partsOf, titleOf } from '../plan/fingerprint.js';
import type { Fabric } from '../transports/fabric.js';
import { isGone } from './presence.js';

/** At the end, how long rank 0 gives the others to finish the collectives that it has finished. */
const STRAGGLER_MS = 200;

/** RCCL's latency profiler: rank 0 reports the quickest and the slowest time on its node for each collective. */
export class Profiler {
  readonly #fabric: Fabric;
  readonly #log: Logger;
  readonly #limits: NonNullable<Settings['profiler']>;
  readonly #hash: string;
  #lines: string[] = [];
  #read = 0;
  #reportedAt = performance.now();

  constructor(fabric: Fabric, log: Logger, limits: NonNullable<Settings['profiler']>, hash: string) {
    this.#fabric = fabric;
    this.#log = log;
    this.#limits = limits;
    this.#hash = hash;
    this.#announce(Subsystem.INIT, 'Init COMPLETE');
  }

  /** Reads the batches that every rank has finished, and reports if enough are waiting. */
  update(): void {
    const { recordMax, maxDumpSize, dumpIntervalSeconds } = this.#limits;
    if (this.#fabric.rank !== 0) return;
    while (this.#haveAllFinished(this.#read + recordMax)) {
      this.#readUpTo(this.#read + recordMax);
      const overdue = performance.now() - this.#reportedAt >= dumpIntervalSeconds * 1000;
      if (overdue || this.#lines.length >= recordMax * maxDumpSize) this.#report();
    }
  }

  /** Reports the rest, whole batch or not. */
  close(): void {
    this.#announce(Subsystem.DESTROY, 'Destroy START');
    if (this.#fabric.rank === 0) {
      const last = lastFinished(this.#fabric.member(0));
      const deadline = performance.now() + STRAGGLER_MS;
      const pause = new Int32Array(new SharedArrayBuffer(4));
      while (!this.#haveAllFinished(last) && performance.now() < deadline) Atomics.wait(pause, 0, 0, 0.1);
      this.#readUpTo(last);
      this.#report();
    }
    this.#announce(Subsystem.DESTROY, 'Destroy COMPLETE');
  }

  #haveAllFinished(turn: number): boolean {
    const fabric = this.#fabric;
    const hasFinished = (rank: number) => lastFinished(fabric.member(rank)) >= turn;
    return hasFinished(0) && fabric.nodes[0].every((rank) => hasFinished(rank) || isGone(fabric, rank));
  }

  #readUpTo(last: number): void {
    const fabric = this.#fabric;
    let lost = 0;
    for (; this.#read < last; this.#read++) {
      const timings = fabric.nodes[0].flatMap(
        (rank) => timingOf(fabric.region.timings(fabric.seatOf(rank)), this.#read + 1) ?? [],
      );
      if (timings.length === 0) {
        lost++;
        continue;
      }
      const { signature, count } = timings[0];
      const { kind, type } = partsOf(signature);
      if (kind === Kind.Refused) continue;
      const min = Math.min(...timings.map(({ microseconds }) => microseconds));
      const max = Math.max(...timings.map(({ microseconds }) => microseconds));
      this.#lines.push(
        `coll_id ${this.#read}, percent ${min > 0 ? Math.trunc((100 * (max - min)) / min) : 0}, ` +
          `min_latency_us ${min.toFixed(6)}, max_latency_us ${max.toFixed(6)}, op_name ${titleOf(kind)}, ` +
          `data_type ${type.name}, count ${count}, message_size_MB ${((count * type.bytes) / 2 ** 20).toFixed(6)}, ` +
          `comm_hash ${this.#hash}`,
      );
    }
    if (lost > 0)
      this.#lines.push(`COLLTRACE: the times of ${lost} collectives were overwritten while rank 0 was busy`);
  }

  #report(): void {
    for (const line of this.#lines) this.#log.info(Subsystem.COLL, line);
    this.#lines = [];
    this.#reportedAt = performance.now();
  }

  #announce(subsystem: number, event: string): void {
    this.#log.info(subsystem, `COLLTRACE: commHash ${this.#hash} rank ${this.#fabric.rank} - ${event}`);
  }
}
