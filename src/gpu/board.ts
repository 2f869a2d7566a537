// A page of host memory that a communicator's ranks and their devices all see.
import type { Context } from '../communicator/context.js';
import { obtain } from '../os/gpu-driver.js';
import { bufferAt } from '../os/libc.js';
import { discard, mapFile, munmap, PAGE } from '../os/pages.js';
import { offsetOfRegion } from '../transports/region.js';
import type { Gpu } from './gpu.js';
import { Limit, Report } from './kernels/layout.js';
import { whenQuiet } from './polling.js';

const PORTABLE_AND_MAPPED = 0x3;
const PAIRS = Limit.Ranks * Limit.Ranks;

/** Indexes of 32-bit words. */
const enum At {
  Stop = 0,
  Left = 32,
  /** How many ranks of a process have left, under the number of its first rank. */
  LeftProcess = 64,
  Reports = 128,
  Pairs = 1024,
}

/** Counts that are kept for each ordered pair of ranks. */
export const enum Pair {
  /** The sends that have been called. */
  Sends,
  /** See `Linked.Withdrawn`. */
  Withdrawn,
  /** Messages that whole launches have sent, and consumed: for collectives, and then for sends. */
  Sent,
  Consumed,
  SentApart,
  ConsumedApart,
}

export class Board {
  readonly words: Uint32Array;
  readonly #context: Context;
  readonly #gpu: Gpu;
  readonly #offset: bigint;
  readonly #mapping: number;
  readonly #address: number;

  /** @param region An unused region of the job's file. */
  constructor(context: Context, gpu: Gpu, region: number) {
    this.#context = context;
    this.#gpu = gpu;
    this.#offset = offsetOfRegion(region);
    this.#mapping = mapFile(0, PAGE, context.endpoint.commons.fd, this.#offset);
    this.words = new Uint32Array(bufferAt(this.#mapping, PAGE));
    try {
      this.#address = gpu.use((driver) => {
        driver.pin(this.#mapping, PAGE, PORTABLE_AND_MAPPED);
        return obtain(driver.pinnedAddress, this.#mapping, 0);
      });
    } catch (error) {
      munmap(this.#mapping, PAGE);
      throw error;
    }
    context.endpoint.retain();
  }

  /** Where the device finds a word. */
  addressOf(index: number): number {
    return this.#address + 4 * index;
  }

  pair(what: Pair, from: number, to: number): number {
    return At.Pairs + what * PAIRS + from * Limit.Ranks + to;
  }

  get stopAddress(): number {
    return this.addressOf(At.Stop);
  }

  /** Ends the waits of every rank's kernels. */
  stop(): void {
    Atomics.store(this.words, At.Stop, 1);
  }

  reportAddress(rank: number): number {
    return this.addressOf(At.Reports + rank * Report.Size);
  }

  hasFailed(rank: number): boolean {
    return Atomics.load(this.words, At.Reports + rank * Report.Size + Report.Failed) !== 0;
  }

  report(rank: number): Int32Array {
    return new Int32Array(this.words.buffer, 4 * (At.Reports + rank * Report.Size), Report.Size);
  }

  /** For a rank whose kernels have all ended. Says whether it is the last of these ranks, which are its process's. */
  leave(process: readonly number[]): boolean {
    const { endpoint, size } = this.#context;
    const last = Atomics.add(this.words, At.LeftProcess + process[0], 1) === process.length - 1;
    if (Atomics.add(this.words, At.Left, 1) === size - 1) discard(endpoint.commons.fd, this.#offset, PAGE);
    endpoint.release();
    whenQuiet(() => {
      this.#gpu.tidy((driver) => driver.unpin(this.#mapping));
      munmap(this.#mapping, PAGE);
    });
    return last;
  }
}
