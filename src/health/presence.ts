// Which ranks are still there, and what they are doing to this rank's memory.
import { lastFinished, loggedCall } from '../engine/call-log.js';
import { views } from '../memory/window.js';
import type { Fabric } from '../transports/fabric.js';
import { Member } from '../transports/layout.js';
import type { Verdict } from './verdict.js';

const { i32 } = views;

/** How long a peer gets to finish writing one chunk. It takes microseconds, unless that peer has been stopped. */
const WRITER_PATIENCE_MS = 250;

function leftFlag({ region }: Fabric, rank: number): number {
  return (region.member(rank) + Member.Left) / 4;
}

/** How a rank has left. One that is killed says nothing, and only its lifeline tells. */
const enum Left {
  No,
  Closed,
  Crashed,
}

/** The first announcement stands. */
export function announceLeaving(fabric: Fabric, crashed = false): void {
  Atomics.compareExchange(i32, leftFlag(fabric, fabric.rank), Left.No, crashed ? Left.Crashed : Left.Closed);
}

export function isGone(fabric: Fabric, rank: number): boolean {
  return Atomics.load(i32, leftFlag(fabric, rank)) !== Left.No || !fabric.neighbours[rank].alive;
}

/** Of a rank that is gone. */
export function hasDied(fabric: Fabric, rank: number): boolean {
  return Atomics.load(i32, leftFlag(fabric, rank)) !== Left.Closed;
}

export function ranksOf(fabric: Fabric): number[] {
  return [...fabric.neighbours.keys()];
}

export function notFinished(fabric: Fabric, turn: number): number[] {
  return ranksOf(fabric).filter((rank) => lastFinished(fabric.region.member(rank)) < turn);
}

/** The ranks that have not reached a turn. */
export function notEntered(fabric: Fabric, turn: number): number[] {
  return notFinished(fabric, turn).filter((rank) => !loggedCall(fabric.region.member(rank), turn));
}

/** Blames ranks that are gone. One that died comes first: others may only have left because of it. */
export function departure(fabric: Fabric, gone: readonly number[], waitingIn: string): Verdict {
  const dead = gone.filter((rank) => hasDied(fabric, rank));
  const ranks = dead.length > 0 ? dead : gone;
  const finished = lastFinished(fabric.region.member(ranks[0]));
  const how = dead.length > 0 ? 'died' : 'closed';
  const advice = dead.length > 0 ? 'See why it ended' : 'Every rank must make the same calls before it ends';
  const message = `Rank ${ranks[0]} ${how} after ${finished} operations; you are in ${waitingIn}. ${advice}`;
  return { code: 'RemoteError', message, ranks };
}

/** After a failure is published no peer starts writing to our arrays. Waits for those who had, or returns false. */
export function awaitWriters(fabric: Fabric): boolean {
  const deadline = performance.now() + WRITER_PATIENCE_MS;
  return ranksOf(fabric).every((rank) => {
    const writing = (fabric.region.member(rank) + Member.Writing) / 4;
    while (Atomics.load(i32, writing) !== 0 && fabric.neighbours[rank].alive) {
      if (performance.now() > deadline) return false;
      Atomics.wait(i32, writing, 1, 0.05);
    }
    return true;
  });
}
