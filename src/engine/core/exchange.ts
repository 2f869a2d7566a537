// The smallest all-reduce, specialised from its plan: one step sends the input in the mailboxes, and the next reduces
// what came. It sends the same messages as `advance`, which takes over if a peer is slow, but has nothing to decide.
// That matters only here, where the whole call takes as long as a few cache misses.
import { Do, Op } from '../../plan/layout.js';
import { Box, Link } from '../../transports/layout.js';
import { Direct, Outcome, Scratch } from '../fixed.js';
import { stepAfter } from './arrival.js';
import { get, int, low, set } from './cells.js';
import { awaitInCrowd, mayWaitForSocket } from './crowding.js';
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
import { hasFailed, logCall, logFinished } from './member.js';
import { copyVectors, setTable } from './move.js';
import { flush } from './outflow.js';
import { allowPolls } from './patience.js';

const op: i32 = Direct.Record;
/** Claiming more lines than this takes longer than the wait that hides it. */
const CLAIMED_BYTES: i32 = 1536;
const SEND: i32 = op + Op.Steps;

function linkTo(target: i32): i32 {
  return int(op, Op.Links) + int(SEND + target, Do.Operands + 1) * Link.Size;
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

/** Runs the plan in the fixed record on arrays in the window. `Moved` means that only its first step is done. */
export function exchange(input: i32, output: i32, turn: f64, polls: i32): Outcome {
  const peers = int(SEND, Do.Targets);
  const count = get(op, Op.Count);
  const bytes = int(op, Op.Count) * int(op, Op.Width);
  set(op, Op.Turn, turn);
  set(op, Op.Shape, count);
  set(op, Op.Backlog, 0);

  for (let peer = 0; peer < peers; peer++) if (!hasRoom(linkTo(peer))) return Outcome.Waiting;
  for (let peer = 0; peer < peers; peer++) {
    const link = linkTo(peer);
    const box = outbox(link);
    copyVectors(box + Box.Data, input, bytes);
    if (isSocket(link)) postFrame(op, link, box, count, bytes, false);
    else post(op, link, box, count);
  }
  const remote = get(op, Op.Remote) !== 0;
  if (remote) flush(op);

  // All of this hides in the time that the messages take to cross.
  logCall(op);
  if (hasFailed(op) || get(op, Op.Backlog) !== 0) return Outcome.Moved;
  for (let peer = 0; peer < peers; peer++) claimOutbox(linkTo(peer), min<i32>(bytes, CLAIMED_BYTES));

  allowPolls(polls);
  const fold = stepAfter(SEND);
  if (!remote && !awaitInCrowd(op, fold, int(op, Op.Links))) return Outcome.Moved;
  for (let rank = 0; rank <= peers; rank++) {
    const data = get(fold + rank, Do.Operands) < 0 ? input : dataFrom(rank, count, bytes);
    if (data === 0) return Outcome.Moved;
    setTable(rank, data);
  }
  setTable(peers + 1, output);
  reduce(int(op, Op.Kernel), Scratch.Table, peers + 1, 1, int(op, Op.Count), 0, 0, peers + 1);
  for (let peer = 0; peer < peers; peer++) {
    if (isSocket(linkTo(peer))) consumeFrame(linkTo(peer));
    else consume(linkTo(peer), false);
  }
  logFinished(op);
  return Outcome.Finished;
}
