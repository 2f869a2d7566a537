// A pool is a rank's staging slots for one channel, used in rotation. A slot is filled once however many peers read it.
import { views } from '../memory/window.js';
import { isAcked, Link } from './link.js';

const { f64 } = views;

/** Cells of a pool's record. Then comes an entry for each slot: its number of readers, and a link and count for each. */
const enum Pool {
  Offset,
  Stride,
  Slots,
  Next,
  EntryCells,
  Entries,
}

export function poolCells(slots: number, readers: number): number {
  return Pool.Entries + slots * (1 + 2 * readers);
}

/** Sets up a zeroed record. */
export function initPool(pool: number, offset: number, stride: number, slots: number, readers: number): void {
  f64[pool + Pool.Offset] = offset;
  f64[pool + Pool.Stride] = stride;
  f64[pool + Pool.Slots] = slots;
  f64[pool + Pool.EntryCells] = 1 + 2 * readers;
}

function nextEntry(pool: number): number {
  return pool + Pool.Entries + ((f64[pool + Pool.Next] * f64[pool + Pool.EntryCells]) | 0);
}

/** The staging offset of the next slot, or 0 while a peer may still be reading it. */
export function nextSlot(pool: number): number {
  const entry = nextEntry(pool);
  for (let readers = f64[entry] | 0; readers > 0; f64[entry] = --readers) {
    if (!isAcked(f64[entry + 2 * readers - 1] | 0, f64[entry + 2 * readers])) return 0;
  }
  return f64[pool + Pool.Offset] + f64[pool + Pool.Next] * f64[pool + Pool.Stride];
}

/** Notes that the message just posted on `link` points at the next slot. */
export function addReader(pool: number, link: number): void {
  const entry = nextEntry(pool);
  const readers = ++f64[entry] | 0;
  f64[entry + 2 * readers - 1] = link;
  f64[entry + 2 * readers] = f64[link + Link.Sent];
}

export function rotate(pool: number): void {
  if (++f64[pool + Pool.Next] === f64[pool + Pool.Slots]) f64[pool + Pool.Next] = 0;
}
