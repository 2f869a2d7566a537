// The short cut for a plan that only sends its input in the mailboxes, and then makes its output from what came. It
// sends the same messages as `advance`, which takes over if a peer is slow, but has nothing to decide. That matters
// only here, where the whole call takes as long as a few cache misses.
import { Do, Op } from '../../plan/layout.js';
import { Box, Link } from '../../transports/layout.js';
import { Direct, Outcome, Scratch } from '../fixed.js';
import { stepAfter } from './arrival.js';
import { get, int, low, set } from './cells.js';
import { awaitInCrowd, isCrowded, mayWaitForSocket } from './crowding.js';
import { reduce } from './host.js';
import { dataOf, hasData } from './inflow.js';
import {
  claimOutbox,
  consume,
  consumeFrame,
  expect,
  expectFrame,
  hasRoom,
  isSocket,
  outbox,
  post,
  postFrame,
} from './link.js';
import { hasFailed, logCall, logEnd } from './member.js';
import { copyShort, copyVectors, setTable } from './move.js';
import { flush } from './outflow.js';
import { mayPart } from './parting.js';
import { allowPolls } from './patience.js';

const op: i32 = Direct.Record;
const FIRST: i32 = op + Op.Steps;
/** Claiming more lines than this takes longer than the wait that hides it. */
const CLAIMED_BYTES: i32 = 1536;

/** The link that a cell among a step's operands names. */
function linkAt(cell: i32): i32 {
  return int(op, Op.Links) + int(cell, 0) * Link.Size;
}

function targetsOf(step: i32): i32 {
  return step + Do.Operands + int(step, Do.Sources);
}

function bytesOf(step: i32, cell: i32): i32 {
  return int(step, cell) * int(op, Op.Width);
}

function hasRoomForAll(end: i32): boolean {
  for (let step = FIRST, next = 0; step < end; step = next) {
    next = stepAfter(step);
    for (let cell = targetsOf(step); cell < next; cell++) if (!hasRoom(linkAt(cell))) return false;
  }
  return true;
}

function sendAll(end: i32, input: i32): void {
  for (let step = FIRST, next = 0; step < end; step = next) {
    next = stepAfter(step);
    const bytes = bytesOf(step, Do.Count);
    const data = input + bytesOf(step, Do.Input);
    for (let cell = targetsOf(step); cell < next; cell++) {
      const link = linkAt(cell);
      const box = outbox(link);
      copyVectors(box + Box.Data, data, bytes);
      if (isSocket(link)) postFrame(op, link, box, get(step, Do.Count), bytes, false);
      else post(op, link, box, get(step, Do.Count));
    }
  }
}

function claimAll(end: i32): void {
  for (let step = FIRST, next = 0; step < end; step = next) {
    next = stepAfter(step);
    const bytes = min<i32>(bytesOf(step, Do.Count), CLAIMED_BYTES);
    for (let cell = targetsOf(step); cell < next; cell++) claimOutbox(linkAt(cell), bytes);
  }
}

/** The address of a peer's data, or 0 if it has not come. */
function dataFrom(peer: i32, count: f64, bytes: i32): i32 {
  const link = int(op, Op.Links) + peer * Link.Size;
  if (!isSocket(link)) {
    const box = expect(op, link, peer, count);
    return box === 0 ? 0 : box + Box.Data;
  }
  const socket = int(link, Link.Socket);
  while (expectFrame(op, link, peer, count, bytes) === 0 || !hasData(op, socket, bytes, 0)) {
    if (!mayWaitForSocket()) return 0;
  }
  return low(dataOf(socket, bytes, 0));
}

/** Fills the table with a step's sources, if all have come, and then its target. */
function find(step: i32, input: i32, output: i32): boolean {
  const sources = int(step, Do.Sources);
  const bytes = bytesOf(step, Do.Count);
  const own = input + bytesOf(step, Do.Input);
  setTable(sources, output + bytesOf(step, Do.Output));
  if (isCrowded() && get(op, Op.Remote) === 0 && !awaitInCrowd(op, step, int(op, Op.Links))) return false;
  for (let source = 0; source < sources; source++) {
    const peer = int(step + source, Do.Operands);
    const data = peer < 0 ? own : dataFrom(peer, get(step, Do.Count), bytes);
    if (data === 0) return false;
    setTable(source, data);
  }
  return true;
}

function land(step: i32): void {
  const sources = int(step, Do.Sources);
  const divisor = int(step, Do.Reduces);
  if (divisor !== 0) reduce(int(op, Op.Kernel), Scratch.Table, sources, 1, int(step, Do.Count), 0, 0, divisor);
  else copyShort(load<i32>(Scratch.Table + 4), load<i32>(Scratch.Table), bytesOf(step, Do.Count));
  for (let cell = step + Do.Operands; cell < step + Do.Operands + sources; cell++) {
    if (get(cell, 0) < 0) continue;
    const link = linkAt(cell);
    if (isSocket(link)) consumeFrame(link);
    else consume(link, false);
  }
}

/** Nothing is written until every message has come, so with several steps a first pass only waits. */
function receiveAll(first: i32, end: i32, input: i32, output: i32): boolean {
  for (let pass = first < end && stepAfter(first) < end ? 0 : 1; pass < 2; pass++) {
    for (let step = first, next = 0; step < end; step = next) {
      next = stepAfter(step);
      if (!find(step, input, output)) return false;
      if (pass === 1) land(step);
    }
  }
  return true;
}

/** Runs the plan in the fixed record on arrays in the window. `Moved` means that it has sent all, and done no more. */
export function exchange(input: i32, output: i32, polls: i32): Outcome {
  const middle = op + int(op, Op.Middle);
  const end = op + int(op, Op.End);
  const remote = get(op, Op.Remote) !== 0;
  set(op, Op.Backlog, 0);
  if (hasFailed(op) || !hasRoomForAll(middle)) return Outcome.Waiting;
  sendAll(middle, input);
  if (remote) flush(op);

  // All of this hides in the time that the messages take to cross.
  const unfinished = middle === FIRST ? Outcome.Waiting : Outcome.Moved;
  if (get(op, Op.Turn) > 0) logCall(op);
  if (remote && (get(op, Op.Backlog) !== 0 || !mayPart(op))) return unfinished;
  claimAll(middle);

  allowPolls(polls);
  if (!receiveAll(middle, end, input, output)) return unfinished;
  logEnd(op);
  return Outcome.Finished;
}
