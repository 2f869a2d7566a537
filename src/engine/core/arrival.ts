// Fills in what a plan left open, from the first messages: who sends, and how much.
import { Do, Fault, Op } from '../../plan/layout.js';
import { Box, Fab, Link } from '../../transports/layout.js';
import { get, int, set } from './cells.js';
import { allocateOutput } from './host.js';
import { headerOf } from './inflow.js';
import { expect, expectFrame, hasMessage, isSocket } from './link.js';

export function stepAfter(step: i32): i32 {
  return step + Do.Operands + int(step, Do.Sources) + int(step, Do.Targets);
}

/** The first step from `from` on that writes the output, or 0. In a plan that measures, each has one source. */
export function landingStep(op: i32, from: i32): i32 {
  for (let step = from; step < op + int(op, Op.End); step = stepAfter(step)) {
    if (get(step, Do.Targets) > 0 && get(stepAfter(step), -1) < 0) return step;
  }
  return 0;
}

/**
 * Takes the next rank in rotation that has a message waiting which no earlier receive will take. The table after the
 * steps has the record and serial of the last such receive for each rank.
 */
export function chooseSender(op: i32, from: i32): boolean {
  const fabric = int(op, Op.Fabric);
  const size = int(fabric, Fab.Size);
  for (let tried = 0; tried < size; tried++) {
    const peer = (int(fabric, Fab.NextSender) + tried) % size;
    const earlier = op + int(op, Op.End) + 2 * peer;
    if (get(earlier, 0) !== 0 && get(int(earlier, 0), Op.Serial) === get(earlier, 1)) continue;
    if (!hasMessage(op, int(op, Op.Links) + peer * Link.Size)) continue;
    set(fabric, Fab.NextSender, (peer + 1) as f64);
    set(landingStep(op, from), Do.Operands, peer as f64);
    return true;
  }
  return false;
}

/** Faults an operation if the next frame from a peer belongs to an earlier turn. */
export function refuseLeftover(op: i32, peer: i32): void {
  const link = int(op, Op.Links) + peer * Link.Size;
  if (!hasMessage(op, link)) return;
  if (load<i32>(headerOf(int(link, Link.Socket)), Box.Turn) - int(op, Op.Turn) < 0) expectFrame(op, link, peer, -1, 0);
}

/** Once every sender has announced its length, lays the blocks end to end in the output. */
export function measure(op: i32, from: i32): boolean {
  let total: f64 = 0;
  for (let step = landingStep(op, from); step !== 0; step = landingStep(op, stepAfter(step))) {
    const peer = int(step, Do.Operands);
    if (peer >= 0) {
      const link = int(op, Op.Links) + peer * Link.Size;
      const box = isSocket(link) ? expectFrame(op, link, peer, -1, 0) : expect(op, link, peer, -1);
      if (box === 0) return false;
      set(step, Do.Count, load<f64>(box, Box.Remaining));
    }
    const rounds = get(step, Do.Lag) + ceil<f64>(get(step, Do.Count) / get(op, Op.Chunk));
    set(op, Op.Rounds, max<f64>(get(op, Op.Rounds), rounds));
    set(step, Do.Output, total);
    total += get(step, Do.Count);
  }
  const capacity = get(op, Op.Capacity);
  if (capacity < 0 ? allocateOutput(op, total) : total <= capacity) return true;
  set(op, Op.FaultCount, total);
  set(op, Op.Fault, Fault.Overflow as f64);
  return false;
}
