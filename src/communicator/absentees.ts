// Says who an operation is waiting for.
import { WARN_AFTER_MS } from '../bootstrap/rendezvous.js';
import { formatRanks } from '../errors/ranks.js';
import { notEntered, notFinished, ranksOf } from '../health/presence.js';
import type { Verdict } from '../health/verdict.js';
import { ANY } from '../plan/step.js';
import type { Operation } from './operation.js';

/** An operation on the host or on a device. */
export type Waiting = Pick<Operation, 'context' | 'turn' | 'peer' | 'description' | 'after' | 'timeout' | 'warned'>;

interface Absentees {
  readonly ranks: number[];
  readonly text: string;
}

/** The ranks that could be the other end of a send or receive. */
export function peersOf({ context, peer }: Waiting): number[] {
  return peer === ANY ? ranksOf(context.fabric).filter((rank) => rank !== context.rank) : [peer];
}

function ofRunning(operation: Waiting): Absentees {
  const { context, turn, description } = operation;
  if (turn === 0) {
    return { ranks: peersOf(operation), text: `rank ${context.rank} is waiting in ${description}` };
  }
  const late = notEntered(context.fabric, turn).filter((rank) => rank !== context.rank);
  const unfinished = notFinished(context.fabric, turn).filter((rank) => rank !== context.rank);
  const frozen = unfinished.filter((rank) => context.survey.isFrozen(rank));
  const [ranks, state] =
    late.length > 0
      ? [late, 'not entered']
      : frozen.length > 0
        ? [frozen, 'stopped in']
        : [unfinished, 'entered but not finished'];
  return {
    ranks,
    text: `${formatRanks(ranks)} ${ranks.length === 1 ? 'has' : 'have'} ${state} operation ${description}`,
  };
}

function blockerOf({ after }: Waiting): Operation | undefined {
  return after.find(({ operation }) => operation?.settled === false)?.operation;
}

/** One that has not had its turn is waiting for whoever holds up the operation at the head of its line. */
export function absentees(operation: Waiting): Absentees {
  let head = operation;
  for (let blocker = blockerOf(head); blocker; blocker = blockerOf(head)) head = blocker;
  const { ranks, text } = ofRunning(head);
  if (head === operation) return { ranks, text };

  const { context, turn, description } = operation;
  const own = `${turn === 0 ? '' : 'operation '}${description} on rank ${context.rank} is behind an earlier call`;
  if (head.context === context) return { ranks, text: `${own}: ${text}` };
  return { ranks: [context.rank], text: `${own} on another communicator, where ${text}` };
}

export function lateness(operation: Waiting): Verdict {
  const { ranks, text } = absentees(operation);
  const message = `Timed out after ${operation.timeout} ms: ${text}. See what holds it up, or raise \`timeout\``;
  return { code: 'Timeout', message, ranks };
}

/** @param others Those that are queued behind it have nothing to add. */
export function warnIfLong(operation: Waiting, waited: number, others: Iterable<Waiting>): void {
  if (waited < WARN_AFTER_MS || operation.warned || operation.timeout === Infinity) return;
  for (const other of others) other.warned = true;
  operation.context.settings.log.alert(`Waiting for ${WARN_AFTER_MS / 1000} s: ${absentees(operation).text}`);
}

export function stall(operation: Waiting): Verdict {
  const message =
    `This Sync call can never finish: ${absentees(operation).text}, and every rank lives in this thread. ` +
    'Use groupSync() or the promise forms';
  return { code: 'InvalidUsage', message, ranks: [] };
}
