// A link joins this rank to one peer on one channel: a ring of mailboxes each way. A message is a mailbox, holding
// either its data or where to find it. Counters are private float64s; only their low 32 bits travel.
import { views } from '../memory/window.js';
import { wake } from './neighbour.js';

const { i32, f64 } = views;

export const enum Ring {
  Depth = 16,
  /** Messages whose data is in the mailbox are acknowledged this many at a time. */
  LazyAcks = 8,
  /** The mailboxes, then the reader's count of them in lines of its own. */
  Bytes = (Depth + 1) * 128,
}

/** A mailbox is two cache lines, named by its i32 index. These are its i32 words, */
export const enum Word {
  Flag,
  /** How many messages the sender has consumed the other way, which saves reading its counter. */
  Ack,
  Turn,
  Signature,
  Shape,
  Count = 32,
}

/** and these its float64 cells, from half that index. */
export const enum Cell {
  /** Elements from this message to the end of its step. */
  Remaining = 3,
  /** Where the data is: an offset in staging if positive, `-1 - offset` in the sender's heap, or 0 for in place. */
  At,
  /** Where the sender would like the answer, in the same form, or 0. */
  ReplyAt,
}

/** Data small enough overlays `At` and `ReplyAt`. */
export const enum Inline {
  Offset = 32,
  LL = 64 - Offset,
  LL128 = 128 - Offset,
}

/** Cells of a link's record. */
export const enum Link {
  /** i32 indexes of the two rings. */
  Out,
  In,
  Sent,
  Acked,
  Received,
  /** The peer reads this rank's own arrays until it has consumed this many messages. */
  Lent,
  /** 1 if each side may reach into the other's heap. */
  Direct,
  Neighbour,
  Pool,
  Size,
}

export function outbox(link: number): number {
  return (f64[link + Link.Out] | 0) + (f64[link + Link.Sent] & (Ring.Depth - 1)) * Word.Count;
}

export function inbox(link: number): number {
  return (f64[link + Link.In] | 0) + (f64[link + Link.Received] & (Ring.Depth - 1)) * Word.Count;
}

export function hasArrived(link: number, box: number): boolean {
  return Atomics.load(i32, box + Word.Flag) === ((f64[link + Link.Received] + 1) | 0);
}

function noteAck(link: number, lowBits: number): void {
  const gained = (lowBits - f64[link + Link.Acked]) | 0;
  if (gained > 0) f64[link + Link.Acked] += gained;
}

/** Whether the peer has finished with the first `count` messages. */
export function isAcked(link: number, count: number): boolean {
  if (f64[link + Link.Acked] >= count) return true;
  noteAck(link, Atomics.load(i32, (f64[link + Link.Out] | 0) + Ring.Depth * Word.Count));
  return f64[link + Link.Acked] >= count;
}

export function hasRoom(link: number): boolean {
  return isAcked(link, f64[link + Link.Sent] - Ring.Depth + 1);
}

/** Whether a message belongs to this call. */
export function matches(box: number, turn: number, signature: number, shape: number): boolean {
  return i32[box + Word.Turn] === turn && i32[box + Word.Signature] === signature && i32[box + Word.Shape] === shape;
}

/** Sends the outbox, whose data or location is in place. */
export function post(
  link: number,
  box: number,
  turn: number,
  signature: number,
  shape: number,
  remaining: number,
): void {
  i32[box + Word.Ack] = f64[link + Link.Received];
  i32[box + Word.Turn] = turn;
  i32[box + Word.Signature] = signature;
  i32[box + Word.Shape] = shape;
  f64[(box >> 1) + Cell.Remaining] = remaining;
  Atomics.store(i32, box + Word.Flag, ++f64[link + Link.Sent] | 0);
  wake(f64[link + Link.Neighbour] | 0);
}

/** Finishes with the inbox. The sender of data that lay outside the mailbox is waiting to hear, so that is `urgent`. */
export function consume(link: number, box: number, urgent: boolean): void {
  noteAck(link, i32[box + Word.Ack]);
  const received = ++f64[link + Link.Received] | 0;
  if (!urgent && (received & (Ring.LazyAcks - 1)) !== 0) return;
  Atomics.store(i32, (f64[link + Link.In] | 0) + Ring.Depth * Word.Count, received);
  wake(f64[link + Link.Neighbour] | 0);
}
