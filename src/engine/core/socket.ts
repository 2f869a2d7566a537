// What sending and receiving on a socket have in common. Nothing here waits: a socket that is not ready is noted, and
// a thread that goes to sleep polls those that its last sweep noted.
import { Sock } from '../../transports/layout.js';
import { Fixed, Scratch } from '../fixed.js';
import { get, int, set } from './cells.js';

export const POLLIN: i32 = 1;
export const POLLOUT: i32 = 4;
/** What the host's socket calls return when they would block. Other failures are less, and 0 is the end. */
const WOULD_BLOCK: i32 = -1;

/** The bytes that sockets have taken or given in this call of the executor. */
let traffic: i32 = 0;

export function resetTraffic(): void {
  traffic = 0;
}

export function hadTraffic(): boolean {
  return traffic !== 0;
}

/** Negative until the network thread has connected it, which then rings the bell. */
export function descriptorOf(socket: i32): i32 {
  return atomic.load<i32>(int(socket, Sock.Word)) - 1;
}

function watch(socket: i32, events: i32): void {
  const fd = descriptorOf(socket);
  const watched = load<i32>(Fixed.Watched << 2);
  let entry = Scratch.Polls + 8 * int(socket, Sock.Poll);
  if (int(socket, Sock.Poll) > watched || load<i32>(entry) !== fd) {
    if (watched === Scratch.MaxWatched) return;
    store<i32>(Fixed.Watched << 2, watched + 1);
    set(socket, Sock.Poll, (watched + 1) as f64);
    entry = Scratch.Polls + 8 * (watched + 1);
    store<i32>(entry, fd);
    store<i32>(entry, 0, 4);
  }
  store<i32>(entry, load<i32>(entry, 4) | events, 4);
}

/** Takes note of a socket call's result, and says whether it succeeded. */
export function isReady(socket: i32, result: i32, events: i32): boolean {
  if (result > 0) traffic |= result;
  else if (result === WOULD_BLOCK) watch(socket, events);
  else set(socket, Sock.Ended, (int(socket, Sock.Ended) | events) as f64);
  return result > 0;
}

export function isOpen(socket: i32, events: i32): boolean {
  return descriptorOf(socket) >= 0 && (get(socket, Sock.Ended) === 0 || (int(socket, Sock.Ended) & events) === 0);
}
