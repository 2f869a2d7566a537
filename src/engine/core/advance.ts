import { Do, Fault, Flag, Gate, Op, State } from '../../plan/layout.js';
import { Fab, Link } from '../../transports/layout.js';
import { Outcome } from '../fixed.js';
import { chooseSender, measure, stepAfter } from './arrival.js';
import { get, int, set } from './cells.js';
import { mayWaitFor } from './crowding.js';
import { reportRounds, roundsReady } from './gate.js';
import { endTiming, startTiming, yieldCore } from './host.js';
import { isAcked } from './link.js';
import { hasFailed, logCall, logEnd } from './member.js';
import { flush, flushFresh } from './outflow.js';
import { mayPart } from './parting.js';
import { allowPolls } from './patience.js';
import { hadTraffic, resetTraffic } from './socket.js';
import { transfer } from './transfer.js';

/** One call moves about this much, so that other operations and the caller's deadlines get their turn. */
const QUANTUM_BYTES: i32 = 1 << 20;
/** What a message counts for besides its data. */
const MESSAGE_BYTES: i32 = 2048;

/** Whether the peers have finished reading this rank's own arrays. */
function hasLoansBack(op: i32): boolean {
  // A send shares its channel with the sends to other peers, and has one step with one target.
  const isSend = get(op, Op.Turn) === 0;
  const first = isSend ? int(op + int(op, Op.End), -1) : 0;
  const end = isSend ? first + 1 : int(int(op, Op.Fabric), Fab.Size) * int(op, Op.Channels);
  for (let index = first; index < end; index++) {
    const link = int(op, Op.Links) + index * Link.Size;
    while (!isAcked(link, get(link, Link.Lent))) if (!mayWaitFor(link)) return false;
  }
  return true;
}

/** Whether nothing needs this rank or its arrays any more. */
function hasLetGo(op: i32, remote: boolean): boolean {
  if (remote && (get(op, Op.Backlog) !== 0 || !mayPart(op))) return false;
  return get(op, Op.Lends) === 0 || hasLoansBack(op);
}

function isTimed(op: i32): boolean {
  return get(op, Op.Timings) + get(op, Op.Trace) !== 0;
}

function runChunk(op: i32, step: i32, chunk: f64): i32 {
  const flags = int(step, Do.Flags);
  if ((flags & Flag.Chooses) !== 0) return chooseSender(op, step) ? 0 : -1;
  if ((flags & Flag.Measures) !== 0) return measure(op, step) ? 0 : -1;
  return transfer(op, step, chunk);
}

/**
 * Takes an operation as far as it can go, looking again up to `polls` times in all for messages that have not come.
 * All that it learns is in the record. It does not report failure: such an operation stops, and the caller finds out why.
 */
export function advance(op: i32, polls: i32): Outcome {
  const state = int(op, Op.State);
  if (state === State.Void) return Outcome.Finished;
  if (state === State.New) {
    if (get(op, Op.Turn) > 0) logCall(op);
    if (isTimed(op)) startTiming(op);
    set(op, Op.Backlog, 0);
    set(op, Op.State, State.Entered as f64);
  }
  if (int(op, Op.Fault) !== Fault.None || hasFailed(op)) return Outcome.Waiting;

  // Looking at a socket is a system call, beside which coming back for each look costs nothing.
  const remote = get(op, Op.Remote) !== 0;
  allowPolls(remote ? 0 : polls);
  resetTraffic();
  if (remote) flush(op);
  const end = op + int(op, Op.End);
  let step = op + int(op, Op.Cursor);
  let round = get(op, Op.Round);
  let spent = 0;
  const gated = get(op, Op.Gate) !== 0;
  const ready = gated ? roundsReady(op) : Infinity;
  while (round < get(op, Op.Rounds) && round < ready && spent < QUANTUM_BYTES) {
    const chunk = round - get(step, Do.Lag);
    if (chunk === 0 || (chunk > 0 && chunk * get(op, Op.Chunk) < get(step, Do.Count))) {
      const bytes = runChunk(op, step, chunk);
      if (bytes < 0) break;
      spent += bytes + MESSAGE_BYTES;
    }
    step = stepAfter(step);
    if (step === end) {
      step = op + Op.Steps;
      round++;
    }
  }
  set(op, Op.Cursor, (step - op) as f64);
  set(op, Op.Round, round);
  if (spent > 0) set(op, Op.State, State.Moving as f64);

  if (remote) flushFresh(op);

  if (round < get(op, Op.Rounds) || !hasLetGo(op, remote)) {
    if (gated) reportRounds(op, round);
    // A device cannot ring, so waiting for one is polling.
    if (round >= ready) yieldCore();
    return spent > 0 || hadTraffic() || round >= ready ? Outcome.Moved : Outcome.Waiting;
  }
  if (isTimed(op)) endTiming(op);
  logEnd(op);
  if (gated) reportRounds(op, Gate.All as f64);
  return Outcome.Finished;
}
