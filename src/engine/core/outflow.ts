// Sending on sockets. A message waits in its mailbox, with its data or the address of that, until the kernel has taken
// it, which is its acknowledgement. Those that are waiting on one link leave in one system call.
import { Op } from '../../plan/layout.js';
import { Box, Link, Ring, Sock } from '../../transports/layout.js';
import { Scratch } from '../fixed.js';
import { get, int, set } from './cells.js';
import { base, send, sendParts } from './host.js';
import { descriptorOf, isOpen, isReady, POLLOUT } from './socket.js';

/** Something has been posted since the last flush. */
let fresh = false;
let parts: i32 = 0;
let skipped: i32 = 0;

function boxOf(link: i32, index: i32): i32 {
  return int(link, Link.Out) + Ring.HeadBytes + (index & (Ring.Depth - 1)) * int(link, Link.MailboxBytes);
}

function addPart(address: f64, bytes: i32): void {
  const gone = min<i32>(skipped, bytes);
  skipped -= gone;
  if (gone === bytes) return;
  store<i64>(parts << 4, (base + address + (gone as f64)) as i64, Scratch.Parts);
  store<i64>(parts << 4, (bytes - gone) as i64, Scratch.Parts + 8);
  parts++;
}

/** Gives the kernel as much as it takes, and says whether that was all. */
function flushLink(link: i32): boolean {
  const socket = int(link, Link.Socket);
  if (!isOpen(socket, POLLOUT)) return false;
  const end = int(link, Link.Sent);
  let next = load<i32>(int(link, Link.Out));
  parts = 0;
  skipped = int(socket, Sock.Written);
  for (let index = next; index !== end; index++) {
    const box = boxOf(link, index);
    const bytes = load<i32>(box, Box.Bytes);
    const isApart = load<i32>(box, Box.Apart) !== 0;
    addPart(box as f64, isApart ? Box.Data : Box.Data + bytes);
    if (isApart) addPart(load<f64>(box, Box.At), bytes);
  }
  const fd = descriptorOf(socket);
  const result =
    parts === 1
      ? send(fd, load<i64>(Scratch.Parts) as f64, load<i32>(Scratch.Parts + 8))
      : sendParts(fd, base + (Scratch.Parts as f64), parts);
  if (!isReady(socket, result, POLLOUT)) return false;

  let written = int(socket, Sock.Written) + result;
  for (; next !== end && written >= Box.Data + load<i32>(boxOf(link, next), Box.Bytes); next++) {
    written -= Box.Data + load<i32>(boxOf(link, next), Box.Bytes);
  }
  set(socket, Sock.Written, written as f64);
  store<i32>(int(link, Link.Out), next);
  return next === end;
}

/** Flushes the links on which an operation has messages waiting. */
export function flush(op: i32): void {
  fresh = false;
  let holder = op + Op.Backlog;
  for (let link = int(holder, 0); link !== 0; link = int(holder, 0)) {
    const next = int(link, Link.Socket) + Sock.NextInBacklog;
    if (flushLink(link)) set(holder, 0, get(next, 0));
    else holder = next;
  }
}

/** What the peers need goes out before this rank looks for what it needs. */
export function flushFresh(op: i32): void {
  if (fresh) flush(op);
}

/** Notes a message that has just been counted as sent. */
export function addToBacklog(op: i32, link: i32): void {
  fresh = true;
  if (load<i32>(int(link, Link.Out)) !== int(link, Link.Sent) - 1) return;
  set(int(link, Link.Socket), Sock.NextInBacklog, get(op, Op.Backlog));
  set(op, Op.Backlog, link as f64);
}
