// Says who an operation is waiting for.
import { formatRanks } from '../errors/ranks.js';
import { notEntered, notFinished, ranksOf } from '../health/presence.js';
import { ANY } from '../plan/step.js';
import type { Operation } from './operation.js';

export interface Absentees {
  readonly ranks: number[];
  readonly text: string;
}

/** The ranks that could be the other end of a send or receive. */
export function peersOf({ context, peer }: Operation): number[] {
  return peer === ANY ? ranksOf(context.fabric).filter((rank) => rank !== context.rank) : [peer];
}

function ofRunning(operation: Operation): Absentees {
  const { context, turn, description } = operation;
  if (turn === 0) {
    return { ranks: peersOf(operation), text: `rank ${context.rank} is waiting in ${description}` };
  }
  const late = notEntered(context.fabric, turn).filter((rank) => rank !== context.rank);
  const ranks = late.length > 0 ? late : notFinished(context.fabric, turn).filter((rank) => rank !== context.rank);
  const verb = `${ranks.length === 1 ? 'has' : 'have'} ${late.length > 0 ? 'not entered' : 'entered but not finished'}`;
  return { ranks, text: `${formatRanks(ranks)} ${verb} operation ${description}` };
}

function blockerOf({ after }: Operation): Operation | undefined {
  return after.find(({ operation }) => operation?.settled === false)?.operation;
}

/** One that has not had its turn is waiting for whoever holds up the operation at the head of its line. */
export function absentees(operation: Operation): Absentees {
  let head = operation;
  for (let blocker = blockerOf(head); blocker; blocker = blockerOf(head)) head = blocker;
  const { ranks, text } = ofRunning(head);
  if (head === operation) return { ranks, text };

  const { context, turn, description } = operation;
  const own = `${turn === 0 ? '' : 'operation '}${description} on rank ${context.rank} is behind an earlier call`;
  if (head.context === context) return { ranks, text: `${own}: ${text}` };
  return { ranks: [context.rank], text: `${own} on another communicator, where ${text}` };
}
