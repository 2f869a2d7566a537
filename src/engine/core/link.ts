// Sending and receiving on a link's mailboxes.
import { Fault, Op } from '../../plan/layout.js';
import { Box, Link, Near, Ring } from '../../transports/layout.js';
import { get, int, low, set } from './cells.js';
import { ring } from './host.js';
import { finishFrame, hasHeader, headerOf } from './inflow.js';
import { addToBacklog } from './outflow.js';
import { mayPollAgain } from './patience.js';

const MAX_COUNT: f64 = 9007199254740991;

function mailbox(link: i32, side: i32, index: i32): i32 {
  return int(link, side) + Ring.HeadBytes + (index & (Ring.Depth - 1)) * int(link, Link.MailboxBytes);
}

export function outbox(link: i32): i32 {
  return mailbox(link, Link.Out, int(link, Link.Sent));
}

export function inbox(link: i32): i32 {
  return mailbox(link, Link.In, int(link, Link.Received));
}

export function isSocket(link: i32): boolean {
  return get(link, Link.Socket) !== 0;
}

/** For a link in shared memory. */
export function hasArrived(link: i32): boolean {
  return atomic.load<i32>(inbox(link), Box.Flag) === int(link, Link.Received) + 1;
}

export function hasMessage(op: i32, link: i32): boolean {
  return isSocket(link) ? hasHeader(op, int(link, Link.Socket), 0) : hasArrived(link);
}

function refuse(op: i32, fault: Fault, peer: i32): i32 {
  set(op, Op.FaultPeer, peer as f64);
  set(op, Op.Fault, fault as f64);
  return 0;
}

function accept(op: i32, box: i32, peer: i32, remaining: f64): i32 {
  const agrees =
    load<i32>(box, Box.Turn) === int(op, Op.Turn) &&
    load<i32>(box, Box.Signature) === int(op, Op.Signature) &&
    load<i32>(box, Box.Shape) === int(op, Op.Shape);
  if (agrees && (load<f64>(box, Box.Remaining) === remaining || remaining < 0)) return box;
  set(op, Op.FaultBox, box as f64);
  set(op, Op.FaultCount, remaining);
  return refuse(op, Fault.Mismatch, peer);
}

/**
 * The mailbox of the next message, or 0 if it has not come or belongs to another call.
 * @param remaining The elements that it must announce; -1 takes any number.
 */
export function expect(op: i32, link: i32, peer: i32, remaining: f64): i32 {
  const box = inbox(link);
  const flag = int(link, Link.Received) + 1;
  while (atomic.load<i32>(box, Box.Flag) !== flag) if (!mayPollAgain()) return 0;
  return accept(op, box, peer, remaining);
}

/** The same for a socket, with the bytes of data that should follow if those are known. */
export function expectFrame(op: i32, link: i32, peer: i32, remaining: f64, bytes: i32): i32 {
  const socket = int(link, Link.Socket);
  if (!hasHeader(op, socket, bytes)) return 0;
  const box = headerOf(socket);
  const announced = load<f64>(box, Box.Remaining);
  const isCount = announced >= 0 && announced <= MAX_COUNT && ceil<f64>(announced) === announced;
  if (!isCount || load<i32>(box, Box.Flag) !== int(link, Link.Received) + 1) return refuse(op, Fault.Garbled, peer);
  if (accept(op, box, peer, remaining) === 0) return 0;
  const due = remaining < 0 ? min<f64>(announced, get(op, Op.Chunk)) * get(op, Op.Width) : (bytes as f64);
  return (load<i32>(box, Box.Bytes) as f64) === due ? box : refuse(op, Fault.Garbled, peer);
}

function noteAck(link: i32, lowBits: i32): void {
  const gained = lowBits - int(link, Link.Acked);
  if (gained > 0) set(link, Link.Acked, get(link, Link.Acked) + (gained as f64));
}

/** Whether the peer has finished with the first `count` messages. */
export function isAcked(link: i32, count: f64): boolean {
  if (get(link, Link.Acked) >= count) return true;
  noteAck(link, atomic.load<i32>(int(link, Link.Out)));
  return get(link, Link.Acked) >= count;
}

export function hasRoom(link: i32): boolean {
  return isAcked(link, get(link, Link.Sent) - ((Ring.Depth - 1) as f64));
}

/** Wakes the peer if it sleeps. It follows the store that the peer may be waiting for. */
function wake(link: i32): void {
  const neighbour = int(link, Link.Neighbour);
  const asleep = int(neighbour, Near.Asleep);
  if (atomic.load<i32>(asleep) !== 0 && atomic.xchg<i32>(asleep, 0) !== 0) ring(int(neighbour, Near.Bell));
}

function seal(op: i32, link: i32, box: i32, remaining: f64): void {
  const sent = get(link, Link.Sent) + 1;
  set(link, Link.Sent, sent);
  store<i32>(box, int(op, Op.Turn), Box.Turn);
  store<i32>(box, int(op, Op.Signature), Box.Signature);
  store<i32>(box, int(op, Op.Shape), Box.Shape);
  store<f64>(box, remaining, Box.Remaining);
  atomic.store<i32>(box, low(sent), Box.Flag);
}

/** Sends the outbox, whose data or location is in place. */
export function post(op: i32, link: i32, box: i32, remaining: f64): void {
  store<i32>(box, int(link, Link.Received), Box.Ack);
  seal(op, link, box, remaining);
  wake(link);
}

/** The same for a socket. Data that is `apart` lies at the address in the outbox. */
export function postFrame(op: i32, link: i32, box: i32, remaining: f64, bytes: i32, apart: boolean): void {
  store<i32>(box, bytes, Box.Bytes);
  store<i32>(box, apart ? 1 : 0, Box.Apart);
  seal(op, link, box, remaining);
  addToBacklog(op, link);
}

/** Takes the next outbox's lines back from the peer's cache now, while waiting, instead of when they are needed. */
export function claimOutbox(link: i32, dataBytes: i32): void {
  if (isSocket(link) || !hasRoom(link)) return;
  const box = outbox(link);
  for (let line = 0; line < Box.Data + dataBytes; line += 64) store<i32>(box + line, 0, Box.Spare);
}

/** Finishes with the inbox. The sender of data that lay outside the mailbox is waiting to hear, so that is `urgent`. */
export function consume(link: i32, urgent: boolean): void {
  noteAck(link, load<i32>(inbox(link), Box.Ack));
  const received = get(link, Link.Received) + 1;
  set(link, Link.Received, received);
  if (!urgent && (low(received) & (Ring.LazyAcks - 1)) !== 0) return;
  atomic.store<i32>(int(link, Link.In), low(received));
  wake(link);
}

export function consumeFrame(link: i32): void {
  set(link, Link.Received, get(link, Link.Received) + 1);
  finishFrame(int(link, Link.Socket));
}
