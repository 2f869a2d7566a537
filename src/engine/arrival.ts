// Fills in what a plan left open, from the first messages: who sends, and how much.

import { base, views } from '../memory/window.js';
import { addressOf } from '../os/libc.js';
import { Do, Fault, Op } from '../plan/layout.js';
import { Fab } from '../transports/fabric.js';
import { Cell, hasArrived, inbox, Link } from '../transports/link.js';
import { keepResult } from './results.js';
import { expect } from './transfer.js';

const { f64 } = views;

export function stepAfter(step: number): number {
  return step + Do.Operands + ((f64[step + Do.Sources] + f64[step + Do.Targets]) | 0);
}

/** The steps that write the output, each from one source, in the order of their blocks. */
export function landingSteps(op: number): number[] {
  const steps = [];
  for (let step = op + Op.Steps; step < op + f64[op + Op.End]; step = stepAfter(step)) {
    if (f64[step + Do.Targets] > 0 && f64[stepAfter(step) - 1] < 0) steps.push(step);
  }
  return steps;
}

/**
 * Takes the next rank in rotation that has a message waiting which no earlier receive will take. The table after the
 * steps has the record and serial of the last such receive for each rank.
 */
export function chooseSender(op: number): boolean {
  const fabric = f64[op + Op.Fabric] | 0;
  const size = f64[fabric + Fab.Size];
  for (let tried = 0; tried < size; tried++) {
    const peer = (f64[fabric + Fab.NextSender] + tried) % size;
    const link = (f64[op + Op.Links] + peer * Link.Size) | 0;
    const earlier = (op + f64[op + Op.End] + 2 * peer) | 0;
    if (f64[earlier] !== 0 && f64[f64[earlier] + Op.Serial] === f64[earlier + 1]) continue;
    if (!hasArrived(link, inbox(link))) continue;
    f64[fabric + Fab.NextSender] = peer + 1;
    f64[landingSteps(op)[0] + Do.Operands] = peer;
    return true;
  }
  return false;
}

function allocateOutput(op: number, count: number): boolean {
  try {
    const buffer = new ArrayBuffer(count * f64[op + Op.Width]);
    if (count > 0) f64[op + Op.Output] = addressOf(buffer) - base;
    keepResult(op, buffer);
    return true;
  } catch {
    return false;
  }
}

/** Once every sender has announced its length, lays the blocks end to end in the output. */
export function measure(op: number, from: number): boolean {
  const end = op + f64[op + Op.End];
  for (let step = stepAfter(from); step < end; step = stepAfter(step)) {
    const peer = f64[step + Do.Operands] | 0;
    if (f64[step + Do.Sources] === 0 || f64[step + Do.Targets] === 0 || peer < 0) continue;
    const box = expect(op, (f64[op + Op.Links] | 0) + peer * Link.Size, peer, -1);
    if (box === 0) return false;
    f64[step + Do.Count] = f64[(box >> 1) + Cell.Remaining];
  }

  let total = 0;
  for (const step of landingSteps(op)) {
    const rounds = f64[step + Do.Lag] + Math.ceil(f64[step + Do.Count] / f64[op + Op.Chunk]);
    f64[op + Op.Rounds] = Math.max(f64[op + Op.Rounds], rounds);
    f64[step + Do.Output] = total;
    total += f64[step + Do.Count];
  }
  const capacity = f64[op + Op.Capacity];
  if (capacity < 0 ? allocateOutput(op, total) : total <= capacity) return true;
  f64[op + Op.FaultCount] = total;
  f64[op + Op.Fault] = Fault.Overflow;
  return false;
}
