// Runs one chunk of one step. This is where each buffer is bound to a way of travelling: inside the mailbox, through
// a staging slot, or not at all because the peer can reach it.
import { views } from '../memory/window.js';
import { Do, Fault, Flag, Op } from '../plan/layout.js';
import { Fab } from '../transports/fabric.js';
import { Cell, consume, hasArrived, hasRoom, Inline, inbox, Link, matches, outbox, post } from '../transports/link.js';
import { reach } from '../transports/neighbour.js';
import { addReader, nextSlot, rotate } from '../transports/pool.js';
import { Member } from '../transports/region.js';
import { move, operands, work as sharedWork } from './move.js';

const { i32, f64 } = views;
const at = operands;
const work = sharedWork;

/** For each peer among the targets, what its mailbox will say about where the data is. */
const locations = new Float64Array(operands.length);

export function hasFailed(fabric: number): boolean {
  return Atomics.load(i32, f64[fabric + Fab.Failure] | 0) !== 0;
}

/**
 * The mailbox of the next message on a link, or 0 if it has not come or belongs to another call.
 * @param remaining The elements that it must announce; -1 takes any number.
 */
export function expect(op: number, link: number, peer: number, remaining: number): number {
  const box = inbox(link);
  if (!hasArrived(link, box)) return 0;
  const agrees = matches(box, f64[op + Op.Turn] | 0, f64[op + Op.Signature] | 0, f64[op + Op.Shape] | 0);
  if (agrees && (remaining < 0 || f64[(box >> 1) + Cell.Remaining] === remaining)) return box;
  f64[op + Op.FaultPeer] = peer;
  f64[op + Op.FaultBox] = box;
  f64[op + Op.FaultCount] = remaining;
  f64[op + Op.Fault] = Fault.Mismatch;
  return 0;
}

function resolve(fabric: number, link: number, location: number, bytes: number): number {
  if (location > 0) return f64[fabric + Fab.Staging] + location;
  return reach(f64[link + Link.Neighbour] | 0, -1 - location, bytes);
}

/** Where peers could read what this step sends without its being staged, or 0. */
function lendable(op: number, flags: number, inputOffset: number, outputOffset: number): number {
  if ((flags & Flag.Lends) === 0 || (flags & Flag.ToPartial) !== 0) return 0;
  const sendsInput = work.input >= 0 && work.reduces === 0 && Number.isNaN(f64[op + Op.Scale]);
  const unsafe = (flags & Flag.Overwritten) !== 0 && f64[op + Op.Input] === f64[op + Op.Output];
  if (sendsInput && !unsafe && f64[op + Op.InputHeap] >= 0) return -1 - f64[op + Op.InputHeap] - inputOffset;
  return work.output >= 0 && f64[op + Op.OutputHeap] >= 0 ? -1 - f64[op + Op.OutputHeap] - outputOffset : 0;
}

/** Does all of the chunk and returns the bytes that it took, or does nothing and returns -1. */
export function transfer(op: number, step: number, chunk: number): number {
  const fabric = f64[op + Op.Fabric] | 0;
  const channel = chunk === 0 ? 0 : chunk % f64[op + Op.Channels];
  const links = (f64[op + Op.Links] + channel * f64[fabric + Fab.Size] * Link.Size) | 0;
  const flags = f64[step + Do.Flags] | 0;
  const sources = f64[step + Do.Sources] | 0;
  const firstTarget = step + Do.Operands + sources;

  const width = f64[op + Op.Width];
  const done = chunk * f64[op + Op.Chunk];
  const remaining = f64[step + Do.Count] - done;
  const count = Math.min(remaining, f64[op + Op.Chunk]);
  const bytes = count * width;
  const partialBytes = count * f64[op + Op.PartialWidth];
  const inlineBytes = f64[op + Op.InlineBytes];
  const inputOffset = (f64[step + Do.Input] + done) * width;
  const outputOffset = (f64[step + Do.Output] + done) * width;

  let input = -1;
  let borrows = false;
  let delivered = false;
  for (let source = 0; source < sources; source++) {
    const peer = f64[step + Do.Operands + source] | 0;
    if (peer < 0) {
      input = source;
      at[source] = f64[op + Op.Input] + inputOffset;
      continue;
    }
    const link = links + peer * Link.Size;
    const box = expect(op, link, peer, remaining);
    if (box === 0) return -1;
    const length = source < (flags & Flag.FromPartial) ? partialBytes : bytes;
    const location = f64[(box >> 1) + Cell.At];
    if (length <= inlineBytes) at[source] = box * 4 + Inline.Offset;
    else if (location === 0) delivered = true;
    else at[source] = resolve(fabric, link, location, length);
    borrows ||= length > inlineBytes && location < 0;
  }

  let peers = f64[step + Do.Targets] | 0;
  const writesOutput = peers > 0 && f64[firstTarget + peers - 1] < 0;
  if (writesOutput) peers--;
  work.input = input;
  work.output = writesOutput ? 0 : -1;
  work.reduces = f64[step + Do.Reduces] | 0;

  const sentBytes = (flags & Flag.ToPartial) !== 0 ? partialBytes : bytes;
  const inline = sentBytes <= inlineBytes;
  const lent = inline || peers === 0 ? 0 : lendable(op, flags, inputOffset, outputOffset);
  let next = sources;
  let pool = 0;
  let slot = 0;
  let intrudes = false;
  for (let target = 0; target < peers; target++) {
    const link = links + (f64[firstTarget + target] | 0) * Link.Size;
    if (!hasRoom(link)) return -1;
    if (inline) {
      at[next++] = outbox(link) * 4 + Inline.Offset;
      continue;
    }
    const wanted = (flags & Flag.Answers) !== 0 ? f64[(inbox(link) >> 1) + Cell.ReplyAt] : 0;
    if (wanted !== 0) {
      at[next++] = resolve(fabric, link, wanted, sentBytes);
      locations[target] = Math.max(wanted, 0);
      intrudes ||= wanted < 0;
    } else if (lent !== 0 && f64[link + Link.Direct] !== 0) {
      locations[target] = lent;
    } else {
      if (slot === 0) {
        pool = f64[link + Link.Pool] | 0;
        // Keep the `| 0`. Node 20's optimiser can zero a boxed number when it swaps registers with an unboxed one.
        slot = nextSlot(pool) | 0;
        if (slot === 0) return -1;
        at[next++] = f64[fabric + Fab.Staging] + slot;
      }
      locations[target] = slot;
    }
  }
  work.partialTargets = (flags & Flag.ToPartial) !== 0 ? next - sources : 0;
  if (writesOutput) {
    work.output = next;
    at[next++] = f64[op + Op.Output] + outputOffset;
  }

  if (count > 0 && next > sources && !delivered) {
    work.sources = sources;
    work.targets = next - sources;
    work.partialSources = flags & Flag.FromPartial;
    // A peer whose call has failed takes its arrays back: it waits while this flag is up, and we look after raising it.
    const writing = ((f64[fabric + Fab.Member] | 0) + Member.Writing) >> 2;
    if (intrudes) Atomics.store(i32, writing, 1);
    if (!intrudes || !hasFailed(fabric)) move(op, f64[step + (input >= 0 ? Do.Input : Do.Output)] + done, count);
    if (intrudes) Atomics.store(i32, writing, 0);
    if ((intrudes || borrows) && hasFailed(fabric)) return -1;
  }

  for (let source = 0; source < sources && (flags & Flag.Keeps) === 0; source++) {
    const peer = f64[step + Do.Operands + source] | 0;
    if (peer < 0) continue;
    const link = links + peer * Link.Size;
    const length = source < (flags & Flag.FromPartial) ? partialBytes : bytes;
    consume(link, inbox(link), length > inlineBytes);
  }

  for (let target = 0; target < peers; target++) {
    const link = links + (f64[firstTarget + target] | 0) * Link.Size;
    const box = outbox(link);
    const location = inline ? 0 : locations[target];
    if (!inline) {
      const offersOutput = (flags & Flag.OffersOutput) !== 0 && f64[op + Op.OutputHeap] >= 0;
      let replyAt = (flags & Flag.OffersSlot) !== 0 ? slot : 0;
      if (offersOutput && f64[link + Link.Direct] !== 0) {
        replyAt = -1 - f64[op + Op.OutputHeap] - (f64[step + Do.AnswerAt] + done) * width;
      }
      f64[(box >> 1) + Cell.At] = location;
      f64[(box >> 1) + Cell.ReplyAt] = replyAt;
    }
    post(link, box, f64[op + Op.Turn] | 0, f64[op + Op.Signature] | 0, f64[op + Op.Shape] | 0, remaining);
    if (location < 0) {
      f64[link + Link.Lent] = f64[link + Link.Sent];
      f64[op + Op.Lends] = 1;
    } else if (slot !== 0 && location === slot) addReader(pool, link);
  }
  if (slot !== 0) rotate(pool);
  return bytes * next;
}
