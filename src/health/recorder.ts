// The flight recorder's report: where each rank is, and what it did last.
import { lastFinished, lastMessage, loggedCall } from '../engine/call-log.js';
import { formatRanks, groupRanks } from '../errors/ranks.js';
import { describeCall } from '../plan/fingerprint.js';
import type { Fabric } from '../transports/fabric.js';
import { Left } from '../transports/layout.js';
import { isGone, leftOf, ranksOf } from './presence.js';

const MAX_LINES = 8;

function describedAt(member: number, turn: number): string | undefined {
  const call = loggedCall(member, turn);
  return call && describeCall(call.signature, call.shape, call.count);
}

function callAt(member: number, turn: number): string | undefined {
  const call = describedAt(member, turn);
  return call && `number ${turn}, ${call}`;
}

/** "in number 12, barrier()", from a member's block. */
export function positionOf(member: number): string {
  const finished = lastFinished(member);
  const current = callAt(member, finished + 1);
  if (current) return `in ${current}`;
  return finished === 0 ? 'before its first collective' : `after ${callAt(member, finished) ?? `number ${finished}`}`;
}

/** The last collectives that a member has entered, oldest first. */
export function recentCalls(member: number, most: number): { number: number; call: string; finished: boolean }[] {
  const finished = lastFinished(member);
  const turns = Array.from({ length: most + 1 }, (_, index) => finished + 1 - most + index).filter((turn) => turn > 0);
  const calls = turns.flatMap((number) => {
    const call = describedAt(member, number);
    return call ? { number, call, finished: number <= finished } : [];
  });
  return calls.slice(-most);
}

/** "sent 8 × float32 to rank 1", or nothing if it has finished no send or receive. */
export function lastMessageOf(member: number): string | undefined {
  const message = lastMessage(member);
  if (!message) return undefined;
  const what = describeCall(message.signature, 0, message.count);
  return message.sent ? `sent ${what} to rank ${message.peer}` : `received ${what} from rank ${message.peer}`;
}

/**
 * A line for each group of ranks that are at the same point, the largest first.
 * @param isKnown Whether what we have of a rank's calls is up to date.
 */
export function lastCalls(fabric: Fabric, isKnown: (rank: number) => boolean): string {
  const positions = ranksOf(fabric).map((rank) => {
    const left = leftOf(fabric, rank);
    if (left >= Left.Vanished) return 'lost';
    if (!isKnown(rank)) return undefined;
    return `${isGone(fabric, rank) ? (left === Left.Closed ? 'closed ' : 'died ') : ''}${positionOf(fabric.member(rank))}`;
  });
  const lines = groupRanks(positions).map(({ value, ranks }) => {
    const message = ranks.length === 1 && value !== 'lost' && lastMessageOf(fabric.member(ranks[0]));
    return `  ${formatRanks(ranks)}: ${value}${message ? `; last ${message}` : ''}`;
  });
  // The odd ones out say the most.
  return ['Last calls:', ...(lines.length > MAX_LINES ? [lines[0], ...lines.slice(1 - MAX_LINES)] : lines)].join('\n');
}
