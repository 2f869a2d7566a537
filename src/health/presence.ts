// Which ranks are still there, and what they are doing to this rank's memory.
import { lastFinished, loggedCall } from '../engine/call-log.js';
import { views } from '../memory/window.js';
import type { Fabric } from '../transports/fabric.js';
import { Left, Member } from '../transports/layout.js';
import type { Verdict } from './verdict.js';

const { i32 } = views;

/** How long a peer gets to finish writing one chunk. It takes microseconds, unless that peer has been stopped. */
const WRITER_PATIENCE_MS = 250;

function leftFlag(fabric: Fabric, rank: number): number {
  return (fabric.member(rank) + Member.Left) / 4;
}

export function leftOf(fabric: Fabric, rank: number): Left {
  return Atomics.load(i32, leftFlag(fabric, rank));
}

/** The first announcement stands. */
export function announceLeaving(fabric: Fabric, crashed = false): void {
  Atomics.compareExchange(i32, leftFlag(fabric, fabric.rank), Left.No, crashed ? Left.Crashed : Left.Closed);
}

export function isGone(fabric: Fabric, rank: number): boolean {
  return leftOf(fabric, rank) !== Left.No || fabric.neighbours[rank]?.alive === false;
}

/** Of a rank that is gone. */
export function hasDied(fabric: Fabric, rank: number): boolean {
  return leftOf(fabric, rank) !== Left.Closed;
}

/** How many ranks of this node have ended without leaving. */
export function killedHere(fabric: Fabric): number {
  return ranksOf(fabric).filter((rank) => fabric.neighbours[rank]?.alive === false && leftOf(fabric, rank) === Left.No)
    .length;
}

export function ranksOf(fabric: Fabric): number[] {
  return [...fabric.neighbours.keys()];
}

export function notFinished(fabric: Fabric, turn: number): number[] {
  return ranksOf(fabric).filter((rank) => lastFinished(fabric.member(rank)) < turn);
}

/** The ranks that have not reached a turn. */
export function notEntered(fabric: Fabric, turn: number): number[] {
  return notFinished(fabric, turn).filter((rank) => !loggedCall(fabric.member(rank), turn));
}

/** Blames ranks that are gone. One that died comes first: others may only have left because of it. */
export function departure(fabric: Fabric, gone: readonly number[], waitingIn: string): Verdict {
  const dead = gone.filter((rank) => hasDied(fabric, rank));
  const ranks = dead.length > 0 ? dead : gone;
  const after = ` after ${lastFinished(fabric.member(ranks[0]))} operations`;
  const [how, advice] = {
    [Left.No]: [`died${after}`, 'See why it ended'],
    [Left.Crashed]: [`died${after}`, 'See why it ended'],
    [Left.Vanished]: ['died', 'See why it ended'],
    [Left.Missing]: ['has ended', 'See why, and that every rank makes the same calls'],
    [Left.Silent]: ['no longer answers heartbeats', 'Check its host and the network, or raise TSCCL_HEARTBEAT_TIMEOUT'],
    [Left.Closed]: [`closed${after}`, 'Every rank must make the same calls before it ends'],
  }[leftOf(fabric, ranks[0])];
  const message = `Rank ${ranks[0]} ${how}; you are in ${waitingIn}. ${advice}`;
  return { code: 'RemoteError', message, ranks };
}

/** After a failure is published no peer starts writing to our arrays. Waits for those who had, or returns false. */
export function awaitWriters(fabric: Fabric): boolean {
  const deadline = performance.now() + WRITER_PATIENCE_MS;
  return ranksOf(fabric).every((rank) => {
    const writing = (fabric.member(rank) + Member.Writing) / 4;
    while (Atomics.load(i32, writing) !== 0 && fabric.neighbours[rank]?.alive) {
      if (performance.now() > deadline) return false;
      Atomics.wait(i32, writing, 1, 0.05);
    }
    return true;
  });
}
