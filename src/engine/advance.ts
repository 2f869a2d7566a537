import { views } from '../memory/window.js';
import { Do, Fault, Flag, Op, State } from '../plan/layout.js';
import { Fab } from '../transports/fabric.js';
import { isAcked, Link } from '../transports/link.js';
import { chooseSender, measure, stepAfter } from './arrival.js';
import { logCall, logFinished } from './call-log.js';
import { Outcome } from './fixed.js';
import { microseconds, noteTiming } from './timings.js';
import { hasFailed, transfer } from './transfer.js';

const { f64 } = views;

/** One call moves about this much, so that other operations and the caller's deadlines get their turn. */
const QUANTUM_BYTES = 1 << 20;
/** What a message counts for besides its data. */
const MESSAGE_BYTES = 2048;

/** Whether the peers have finished reading this rank's own arrays. */
function hasLoansBack(op: number, fabric: number): boolean {
  const links = f64[op + Op.Links] | 0;
  // A send shares its channel with the sends to other peers, and has one step with one target.
  const isSend = f64[op + Op.Turn] === 0;
  const first = isSend ? f64[op + f64[op + Op.End] - 1] | 0 : 0;
  const end = isSend ? first + 1 : f64[fabric + Fab.Size] * f64[op + Op.Channels];
  for (let link = links + first * Link.Size; link < links + end * Link.Size; link += Link.Size) {
    if (!isAcked(link, f64[link + Link.Lent])) return false;
  }
  return true;
}

/**
 * Takes an operation as far as it can go now. It never blocks, and all that it learns is in the record. It does not
 * report failure either: such an operation stops, and the calling thread finds out why.
 */
export function advance(op: number): Outcome {
  if (f64[op + Op.State] === State.Void) return Outcome.Finished;
  const fabric = f64[op + Op.Fabric] | 0;
  const member = f64[fabric + Fab.Member] | 0;
  const turn = f64[op + Op.Turn];
  if (f64[op + Op.State] === State.New) {
    if (turn > 0) logCall(member, turn, f64[op + Op.Signature], f64[op + Op.Shape], f64[op + Op.Count]);
    if (f64[op + Op.Timings] !== 0) f64[op + Op.StartedAt] = microseconds();
    f64[op + Op.State] = State.Entered;
  }
  if (f64[op + Op.Fault] !== Fault.None || hasFailed(fabric)) return Outcome.Waiting;

  const end = op + (f64[op + Op.End] | 0);
  let step = op + (f64[op + Op.Cursor] | 0);
  let round = f64[op + Op.Round];
  let spent = 0;
  while (round < f64[op + Op.Rounds] && spent < QUANTUM_BYTES) {
    const chunk = round - f64[step + Do.Lag];
    if (chunk === 0 || (chunk > 0 && chunk * f64[op + Op.Chunk] < f64[step + Do.Count])) {
      const flags = f64[step + Do.Flags] | 0;
      let bytes: number;
      if ((flags & Flag.Chooses) !== 0) bytes = chooseSender(op) ? 0 : -1;
      else if ((flags & Flag.Measures) !== 0) bytes = measure(op, step) ? 0 : -1;
      else bytes = transfer(op, step, chunk);
      if (bytes < 0) break;
      spent += bytes + MESSAGE_BYTES;
    }
    step = stepAfter(step);
    if (step === end) {
      step = op + Op.Steps;
      round++;
    }
  }
  f64[op + Op.Cursor] = step - op;
  f64[op + Op.Round] = round;
  if (spent > 0) f64[op + Op.State] = State.Moving;

  if (round < f64[op + Op.Rounds] || (f64[op + Op.Lends] !== 0 && !hasLoansBack(op, fabric))) {
    return spent > 0 ? Outcome.Moved : Outcome.Waiting;
  }
  if (f64[op + Op.Timings] !== 0) {
    noteTiming(f64[op + Op.Timings], turn, f64[op + Op.StartedAt], f64[op + Op.Signature], f64[op + Op.Count]);
  }
  if (turn > 0) logFinished(member, turn);
  return Outcome.Finished;
}

/** {@link advance}, with a failed system call left in the record like any other fault. */
export function tryAdvance(op: number): Outcome {
  try {
    return advance(op);
  } catch {
    f64[op + Op.Fault] = Fault.System;
    return Outcome.Waiting;
  }
}
