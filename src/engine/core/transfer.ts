// Runs one chunk of one step. This is where each buffer is bound to a way of travelling: inside the mailbox, through
// a staging slot, or not at all because the peer, or the kernel for a socket, can reach it.
import { Do, Flag, Op, Piece } from '../../plan/layout.js';
import { Box, Fab, Frame, Link, Run, Sock } from '../../transports/layout.js';
import { Scratch } from '../fixed.js';
import { get, int, low, set } from './cells.js';
import { awaitInCrowd, isCrowded } from './crowding.js';
import { dataOf, hasData } from './inflow.js';
import {
  claimOutbox,
  consume,
  consumeFrame,
  expect,
  expectFrame,
  hasRoom,
  inbox,
  isSocket,
  outbox,
  post,
  postFrame,
} from './link.js';
import { inHeap, resolve, SCATTERED } from './location.js';
import { hasFailed, setWriting } from './member.js';
import { describeSources, describeTargets, isScaled, place } from './move.js';
import { flush } from './outflow.js';
import { borrowRuns, fitsMailbox, forgetLoans, isListed, move, postRuns } from './pieces.js';
import { addReader, nextSlot, rotate } from './pool.js';

// The chunk in hand.
let op: i32 = 0;
let step: i32 = 0;
let flags: i32 = 0;
/** The link to rank 0 on its channel. */
let links: i32 = 0;
/** The step's elements before this chunk, from it on, and in it. */
let done: f64 = 0;
let remaining: f64 = 0;
let count: i32 = 0;

// What binding has found.
let sources: i32 = 0;
let peerTargets: i32 = 0;
let operands: i32 = 0;
let readsInput = false;
/** It reads a peer's own array, or writes one. */
let borrows = false;
let intrudes = false;
/** The peer has already written the data where it belongs. */
let delivered = false;
let pool: i32 = 0;
let slot: f64 = 0;

function has(flag: i32): boolean {
  return (flags & flag) !== 0;
}

function linkOf(operand: i32): i32 {
  return links + int(step + operand, Do.Operands) * Link.Size;
}

function bytesOf(partial: boolean): i32 {
  return count * int(op, partial ? Op.PartialWidth : Op.Width);
}

function isInline(bytes: i32): boolean {
  return bytes <= int(op, Op.InlineBytes);
}

/** How far into the input or the output this chunk lies, in bytes. */
function offsetBy(cell: i32): f64 {
  return (get(step, cell) + done) * get(op, Op.Width);
}

/** Where this chunk starts in a list, whose operations have it at the same place in the input and the output. */
function position(): f64 {
  return get(step, readsInput ? Do.Input : Do.Output) + done;
}

/** Where a peer could find this chunk in this thread's heap, or 0. */
function locate(link: i32, heapCell: i32, stepCell: i32): f64 {
  if (get(op, heapCell) < 0 || get(link, Link.Direct) === 0) return 0;
  if (!isListed(op)) return inHeap(get(op, heapCell) + offsetBy(stepCell));
  return fitsMailbox(op, link, position(), count) ? SCATTERED : 0;
}

/** Makes an operand of a place that a peer has named. */
function bindLocation(operand: i32, link: i32, location: f64, field: Run, bytes: i32): void {
  if (location === SCATTERED) borrowRuns(operand, link, inbox(link), field);
  else place(operand, resolve(op, link, location, bytes));
}

function writesOutput(): boolean {
  const targets = int(step, Do.Targets);
  return targets > 0 && get(step + sources + targets - 1, Do.Operands) < 0;
}

/** Data that only has to be copied is received straight into the output. */
function bindFrame(source: i32, link: i32, peer: i32, bytes: i32): boolean {
  const socket = int(link, Link.Socket);
  const straight = get(step, Do.Reduces) === 0 && writesOutput() && !isListed(op);
  const landing = straight ? get(op, Op.Output) + offsetBy(Do.Output) : get(socket, Sock.Landing);
  if (expectFrame(op, link, peer, remaining, bytes) === 0 || !hasData(op, socket, bytes, landing)) return false;
  place(source, dataOf(socket, bytes, landing));
  return true;
}

function bindSources(): boolean {
  let input = -1;
  borrows = delivered = false;
  forgetLoans();
  for (let source = 0; source < sources; source++) {
    const peer = int(step + source, Do.Operands);
    if (peer < 0) {
      input = source;
      place(source, get(op, Op.Input) + offsetBy(Do.Input));
      continue;
    }
    const link = links + peer * Link.Size;
    const bytes = bytesOf(source < int(step, Do.Partials));
    if (isSocket(link)) {
      if (bindFrame(source, link, peer, bytes)) continue;
      return false;
    }
    const box = expect(op, link, peer, remaining);
    if (box === 0) return false;
    if (isInline(bytes)) {
      place(source, (box + Box.Data) as f64);
      continue;
    }
    const location = load<f64>(box, Box.At);
    if (location === 0) delivered = true;
    else bindLocation(source, link, location, Run.At, bytes);
    if (location < 0) borrows = true;
  }
  readsInput = input >= 0;
  describeSources(sources, int(step, Do.Partials), input, int(step, Do.Reduces));
  return true;
}

/** Whether this step sends the input as it is, and nothing will overwrite that while it is being read. */
function sendsInput(): boolean {
  // A list has 0 for both, which is as well: any of its arrays may be in place.
  const unsafe = has(Flag.Overwritten) && get(op, Op.Input) === get(op, Op.Output);
  return readsInput && get(step, Do.Reduces) === 0 && !isScaled(op) && !unsafe;
}

function lendsInput(): boolean {
  return sendsInput() && get(op, Op.InputHeap) >= 0;
}

/** Where a peer could read what this step sends without its being staged, or 0. */
function lendable(link: i32, lands: boolean): f64 {
  if (!has(Flag.Lends) || has(Flag.ToPartial)) return 0;
  if (lendsInput()) return locate(link, Op.InputHeap, Do.Input);
  return lands ? locate(link, Op.OutputHeap, Do.Output) : 0;
}

/** The same for a socket, which can read any array: an address. */
function sendable(lands: boolean): f64 {
  if (has(Flag.ToPartial) || isListed(op)) return 0;
  if (sendsInput()) return get(op, Op.Input) + offsetBy(Do.Input);
  return lands ? get(op, Op.Output) + offsetBy(Do.Output) : 0;
}

/** Makes a staging slot a target, unless one is already. */
function bindSlot(link: i32, bytes: i32): boolean {
  if (slot !== 0) return true;
  pool = int(link, Link.Pool);
  slot = nextSlot(pool);
  if (slot === 0) return false;
  // Copies are quicker between addresses at the same place in a cache line.
  if (readsInput) slot += (low(get(op, Op.Input) + offsetBy(Do.Input)) & 63) as f64;
  place(operands++, resolve(op, link, slot, bytes));
  return true;
}

/** Also notes, for each peer, what its mailbox will say about where the data is. */
function bindTargets(): boolean {
  const lands = writesOutput();
  const bytes = bytesOf(has(Flag.ToPartial));
  peerTargets = int(step, Do.Targets) - (lands ? 1 : 0);
  operands = sources;
  intrudes = false;
  slot = 0;
  for (let target = 0; target < peerTargets; target++) {
    const link = linkOf(sources + target);
    if (!hasRoom(link)) return false;
    if (isInline(bytes)) {
      place(operands++, (outbox(link) + Box.Data) as f64);
      continue;
    }
    if (isSocket(link)) {
      set(Scratch.Locations, target, sendable(lands));
      if (get(Scratch.Locations, target) !== 0 || bindSlot(link, bytes)) continue;
      return false;
    }
    const wanted = has(Flag.Answers) ? load<f64>(inbox(link), Box.ReplyAt) : 0;
    if (wanted !== 0) {
      bindLocation(operands++, link, wanted, Run.ReplyAt, bytes);
      set(Scratch.Locations, target, max<f64>(wanted, 0));
      if (wanted < 0) intrudes = true;
      continue;
    }
    const lent = lendable(link, lands);
    if (lent === 0 && !bindSlot(link, bytes)) return false;
    set(Scratch.Locations, target, lent === 0 ? slot : lent);
  }
  const partial = has(Flag.ToPartial) ? operands - sources : 0;
  const output = lands ? operands : -1;
  if (lands) place(operands++, get(op, Op.Output) + offsetBy(Do.Output));
  describeTargets(operands - sources, partial, output);
  return true;
}

/** A peer whose call has failed takes its arrays back. It waits while our flag is up, and we look after raising it. */
function moveUnlessFailed(): boolean {
  if (intrudes) setWriting(op, 1);
  if (!intrudes || !hasFailed(op)) move(op, position(), count);
  if (intrudes) setWriting(op, 0);
  return !((intrudes || borrows) && hasFailed(op));
}

/** The sender is waiting to hear unless it holds nothing for us: the data was in the mailbox, or where we asked. */
function consumeAll(): void {
  for (let source = 0; source < sources; source++) {
    if (get(step + source, Do.Operands) < 0) continue;
    const held = !delivered && !isInline(bytesOf(source < int(step, Do.Partials)));
    if (isSocket(linkOf(source))) consumeFrame(linkOf(source));
    else consume(linkOf(source), held);
  }
}

/** `address` is that of the data in this rank's own arrays, or 0. */
function postToSocket(link: i32, bytes: i32, address: f64): void {
  const box = outbox(link);
  if (!isInline(bytes)) store<f64>(box, address === 0 ? resolve(op, link, slot, bytes) : address, Box.At);
  postFrame(op, link, box, remaining, bytes, !isInline(bytes));
  if (!isInline(bytes) && address === 0) addReader(pool, link);
}

function postAll(): void {
  const bytes = bytesOf(has(Flag.ToPartial));
  const inline = isInline(bytes);
  for (let target = 0; target < peerTargets; target++) {
    const link = linkOf(sources + target);
    const location = inline ? 0 : get(Scratch.Locations, target);
    if (isSocket(link)) {
      postToSocket(link, bytes, location);
      continue;
    }
    const box = outbox(link);
    if (!inline) {
      const output = has(Flag.OffersOutput) ? locate(link, Op.OutputHeap, Do.AnswerAt) : 0;
      if (location === SCATTERED || output === SCATTERED)
        postRuns(op, box, lendsInput() ? Piece.InputHeap : Piece.OutputHeap, position(), count);
      store<f64>(box, location, Box.At);
      store<f64>(box, output === 0 && has(Flag.OffersSlot) ? slot : output, Box.ReplyAt);
    }
    post(op, link, box, remaining);
    if (location < 0) {
      set(link, Link.Lent, get(link, Link.Sent));
      set(op, Op.Lends, 1);
    } else if (slot !== 0 && location === slot) addReader(pool, link);
  }
  if (slot !== 0) rotate(pool);
  // Long data leaves while it is in the cache. Short messages wait for company.
  if (bytes > Frame.Short && peerTargets > 0 && get(op, Op.Backlog) !== 0) flush(op);
  for (let target = 0; target < peerTargets; target++) claimOutbox(linkOf(sources + target), 0);
}

/** Does all of a chunk and returns the bytes that it touched, or does nothing and returns -1. */
export function transfer(record: i32, current: i32, chunk: f64): i32 {
  op = record;
  step = current;
  flags = int(step, Do.Flags);
  sources = int(step, Do.Sources);
  links = int(op, Op.Links);
  const channels = int(op, Op.Channels);
  if (channels > 1) links += ((low(chunk) & 0x7fffffff) % channels) * int(int(op, Op.Fabric), Fab.Size) * Link.Size;
  done = chunk * get(op, Op.Chunk);
  remaining = get(step, Do.Count) - done;
  count = remaining < get(op, Op.Chunk) ? low(remaining) : int(op, Op.Chunk);

  if (isCrowded() && get(op, Op.Remote) === 0 && !awaitInCrowd(op, step, links)) return -1;
  if (!bindSources() || !bindTargets()) return -1;
  if (count > 0 && operands > sources && !delivered && !moveUnlessFailed()) return -1;
  consumeAll();
  postAll();
  return bytesOf(false) * operands;
}
