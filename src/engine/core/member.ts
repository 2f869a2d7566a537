// This rank's block of the region. Nobody reads its calls unless a wait drags on, so noting them costs a few stores
// to lines that stay in this core's cache.
import { Op } from '../../plan/layout.js';
import { Fab, Logged, Member } from '../../transports/layout.js';
import { get, int, set } from './cells.js';

function memberOf(op: i32): i32 {
  return int(int(op, Op.Fabric), Fab.Member);
}

export function hasFailed(op: i32): boolean {
  return atomic.load<i32>(int(int(op, Op.Fabric), Fab.Failure)) !== 0;
}

export function setWriting(op: i32, writing: i32): void {
  atomic.store<i32>(memberOf(op), writing, Member.Writing);
}

function entryOf(op: i32, turn: i32): i32 {
  return ((memberOf(op) + Member.Calls) >>> 3) + (turn & (Logged.Calls - 1)) * Logged.Size;
}

function refusalsInRow(op: i32): f64 {
  const previous = entryOf(op, int(op, Op.Turn) - 1);
  return get(previous, Logged.Signature) === get(op, Op.Signature) ? get(previous, Logged.Count) + 1 : 1;
}

export function logCall(op: i32): void {
  const entry = entryOf(op, int(op, Op.Turn));
  // Only a refused call has no rounds.
  const count = get(op, Op.Rounds) === 0 ? refusalsInRow(op) : get(op, Op.Count);
  set(entry, Logged.Turn, get(op, Op.Turn));
  set(entry, Logged.Signature, get(op, Op.Signature));
  set(entry, Logged.Shape, get(op, Op.Shape));
  set(entry, Logged.Count, count);
  set(entry, Logged.Check, get(op, Op.Turn) + get(op, Op.Signature) + get(op, Op.Shape) + count);
}

/** Its last step has one source and one target. */
function logMessage(op: i32): void {
  const record = (memberOf(op) + Member.Message) >>> 3;
  set(record, 0, get(op, Op.Signature));
  set(record, 1, get(op, Op.Count));
  set(record, 2, get(op + int(op, Op.End), -2));
  set(record, 3, get(op + int(op, Op.End), -1));
}

export function logEnd(op: i32): void {
  if (get(op, Op.Turn) > 0) store<f64>(memberOf(op), get(op, Op.Turn), Member.Finished);
  else logMessage(op);
}
