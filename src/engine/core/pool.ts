// Taking turns through a pool's staging slots. A slot is filled once however many peers read it.
import { Link, Pool } from '../../transports/layout.js';
import { get, int, set } from './cells.js';
import { isAcked } from './link.js';

function nextEntry(pool: i32): i32 {
  return pool + Pool.Entries + int(pool, Pool.Next) * int(pool, Pool.EntryCells);
}

/** The staging offset of the next slot, or 0 while a peer may still be reading it. */
export function nextSlot(pool: i32): f64 {
  const entry = nextEntry(pool);
  for (let readers = int(entry, 0); readers > 0; readers--) {
    if (!isAcked(int(entry, 2 * readers - 1), get(entry, 2 * readers))) return 0;
    set(entry, 0, (readers - 1) as f64);
  }
  return get(pool, Pool.Offset) + get(pool, Pool.Next) * get(pool, Pool.Stride);
}

/** Notes that the message just posted on `link` points at the next slot. */
export function addReader(pool: i32, link: i32): void {
  const entry = nextEntry(pool);
  const readers = int(entry, 0) + 1;
  set(entry, 0, readers as f64);
  set(entry, 2 * readers - 1, link as f64);
  set(entry, 2 * readers, get(link, Link.Sent));
}

export function rotate(pool: i32): void {
  const next = get(pool, Pool.Next) + 1;
  set(pool, Pool.Next, next === get(pool, Pool.Slots) ? 0 : next);
}
