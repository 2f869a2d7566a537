// Host memory that devices can reach. Getting it is slow and freeing it waits for the device, so it is reused.
import { obtain } from '../os/gpu-driver.js';
import { bufferAt } from '../os/libc.js';
import { PAGE, roundUp } from '../os/pages.js';
import type { Gpu } from './gpu.js';
import { whenQuiet } from './polling.js';

/** Sizes are powers of two up to this, and then its multiples. */
const STEP_BYTES = 64 * 2 ** 20;
const MAX_SPARE_BYTES = 2 ** 30;
const LINE_BYTES = 64;

export interface Pinned {
  readonly address: number;
  readonly bytes: number;
}

/** A cache line's worth of 32-bit words. */
export interface Line {
  readonly address: number;
  readonly words: Uint32Array;
}

/** The most recently used come last. */
const spare: Pinned[] = [];

export function takePinned(gpu: Gpu, wanted: number): Pinned {
  const bytes = wanted > STEP_BYTES ? roundUp(wanted, STEP_BYTES) : Math.max(PAGE, 2 ** Math.ceil(Math.log2(wanted)));
  const index = spare.findLastIndex((pinned) => pinned.bytes >= bytes && pinned.bytes <= 4 * bytes);
  if (index >= 0) return spare.splice(index, 1)[0];
  return { address: gpu.use((driver) => obtain(driver.allocatePinned, bytes, driver.vendor.pinnedFlags)), bytes };
}

const isOverfull = () => spare.reduce((total, { bytes }) => total + bytes, 0) > MAX_SPARE_BYTES;
let trimming = false;

export function givePinned(gpu: Gpu, pinned: Pinned): void {
  spare.push(pinned);
  if (trimming || !isOverfull()) return;
  trimming = true;
  whenQuiet(() => {
    trimming = false;
    while (isOverfull()) {
      const { address } = spare.shift() as Pinned;
      gpu.tidy((driver) => driver.freePinned(address));
    }
  });
}

/** Hands out lines, which hold what their last user left in them. */
export class Lines {
  readonly #free: Line[] = [];

  take(gpu: Gpu): Line {
    if (this.#free.length === 0) {
      const { address, bytes } = takePinned(gpu, PAGE);
      const all = new Uint32Array(bufferAt(address, bytes)).fill(0);
      for (let at = 0; at < bytes; at += LINE_BYTES) {
        this.#free.push({ address: address + at, words: all.subarray(at / 4, (at + LINE_BYTES) / 4) });
      }
    }
    return this.#free.pop() as Line;
  }

  give(line: Line): void {
    this.#free.push(line);
  }
}
