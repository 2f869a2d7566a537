// A mailbox says where data lies by a location: see `Box.At`.
import { Op } from '../../plan/layout.js';
import { Fab, Link, Near } from '../../transports/layout.js';
import { get, int } from './cells.js';
import { reachFar } from './host.js';

/** The data lies in several places, which the rest of the mailbox lists. */
export const SCATTERED: f64 = -Infinity;

export function inHeap(offset: f64): f64 {
  return -1 - offset;
}

/** The address of a location that came over `link`. */
export function resolve(op: i32, link: i32, location: f64, bytes: i32): f64 {
  if (location > 0) return get(int(op, Op.Fabric), Fab.Staging) + location;
  const neighbour = int(link, Link.Neighbour);
  const offset = -1 - location;
  if (offset + (bytes as f64) <= get(neighbour, Near.Bytes)) return get(neighbour, Near.Address) + offset;
  return reachFar(neighbour, offset, bytes);
}
