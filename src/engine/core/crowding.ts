// When ranks outnumber cores, a wait costs context switches. A rank gives up its core only to a peer that needs it,
// so the last rank on a core to reach a collective finishes it, and starts the next, without a switch.
import { Do, Op } from '../../plan/layout.js';
import { Link, Near } from '../../transports/layout.js';
import { Fixed } from '../fixed.js';
import { stepAfter } from './arrival.js';
import { get, int } from './cells.js';
import { currentCore, yieldCore } from './host.js';
import { hasArrived } from './link.js';
import { mayPollAgain, maySpend } from './patience.js';

const POLLS_PER_YIELD: i32 = 600;
const POLLS_PER_SYSTEM_CALL: i32 = 200;
const POLLS_PER_SEARCH: i32 = 20;
/** Any rank may be what the sender of a message is waiting for, so a receiver keeps its core only for about a hop. */
const LOOKS_FOR_MESSAGE: i32 = 60;

let yields: i32 = 0;

export function isCrowded(): boolean {
  return load<i32>(Fixed.Crowded << 2) !== 0;
}

function ownCore(): i32 {
  return int(load<i32>(Fixed.Self << 2), Near.Core);
}

/** Tells the peers where this thread runs. What they know may be stale, which costs only time. */
export function noteCore(): void {
  const core = currentCore() + 1;
  if (load<i32>(ownCore()) !== core) store<i32>(ownCore(), core);
}

function sharesCore(link: i32): boolean {
  return load<i32>(int(int(link, Link.Neighbour), Near.Core)) === load<i32>(ownCore());
}

function mayYield(): boolean {
  if (!maySpend(POLLS_PER_YIELD)) return false;
  yieldCore();
  if ((yields++ & 15) === 0) noteCore();
  return true;
}

/** Lets a moment pass in waiting for a peer, unless patience has run out. */
export function mayWaitFor(link: i32): boolean {
  return isCrowded() && sharesCore(link) ? mayYield() : mayPollAgain();
}

/** The same for a peer behind a socket, whose core is not known. */
export function mayWaitForSocket(): boolean {
  return isCrowded() ? mayYield() : maySpend(POLLS_PER_SYSTEM_CALL);
}

/** Whether this step or a later one lacks a message from a peer on this core. */
function needsCoreMate(op: i32, from: i32, links: i32): boolean {
  for (let step = from; step < op + int(op, Op.End); step = stepAfter(step)) {
    for (let source = 0; source < int(step, Do.Sources); source++) {
      const peer = int(step + source, Do.Operands);
      if (peer >= 0 && sharesCore(links + peer * Link.Size) && !hasArrived(links + peer * Link.Size)) return true;
    }
  }
  return false;
}

/** Waits for a step's messages in the way that suits shared cores. */
export function awaitInCrowd(op: i32, step: i32, links: i32): boolean {
  for (let source = 0; source < int(step, Do.Sources); source++) {
    const peer = int(step + source, Do.Operands);
    for (let looks = 0; peer >= 0 && !hasArrived(links + peer * Link.Size); looks++) {
      const givesWay = needsCoreMate(op, step, links) || (get(op, Op.Turn) === 0 && looks >= LOOKS_FOR_MESSAGE);
      if (!(givesWay ? mayYield() : maySpend(POLLS_PER_SEARCH))) return false;
    }
  }
  return true;
}
