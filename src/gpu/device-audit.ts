// Looks into operations on links that are not finishing. Staged ones are the host's, and are audited there.
import { absentees, lateness, peersOf, stall, warnIfLong } from '../communicator/absentees.js';
import { DISPUTE_GRACE_MS } from '../communicator/audit.js';
import { openContexts } from '../communicator/context.js';
import { fail } from '../communicator/failure.js';
import { Role } from '../communicator/planner.js';
import { abortedBy } from '../communicator/signals.js';
import { dispute, disputedTurn, type Fingerprint, wrongMessage } from '../health/mismatch.js';
import { departure, hasDied, isGone, notEntered, notFinished, ranksOf } from '../health/presence.js';
import { published, type Verdict } from '../health/verdict.js';
import { ANY } from '../plan/step.js';
import type { DeviceOperation } from './device-operation.js';
import type { DeviceRank } from './device-rank.js';
import { Cause, Header, Report } from './kernels/layout.js';
import type { Links } from './links.js';
import { isMatched } from './receives.js';
import { partnersOf } from './scheduler.js';

/** A `Sync` call gives a stream this long, in case it needs nobody and is only slow. */
const STALL_MS = 250;

export function verdictOf(cause: Error): Verdict {
  return { code: 'DeviceError', message: cause.message, ranks: [], cause };
}

function fingerprintAt(report: Int32Array, at: number): Fingerprint {
  const count = (report[at + Header.Count] >>> 0) + report[at + Header.Count + 1] * 2 ** 32;
  return {
    turn: report[at + Header.Turn],
    signature: report[at + Header.Signature],
    shape: report[at + Header.Shape],
    count,
  };
}

/** What some rank's kernel has found. */
function reported(operation: DeviceOperation, { board }: Links): Verdict | undefined {
  for (const rank of ranksOf(operation.context.fabric)) {
    const report = board.report(rank);
    const cause = Atomics.load(report, Report.Cause);
    if (cause === Cause.Mismatch) {
      const [sent, expected] = [Report.Sent, Report.Expected].map((at) => fingerprintAt(report, at));
      return wrongMessage(report[Report.Peer], sent, rank, expected);
    }
    // Only that rank knows what it was waiting for.
    if (cause === Cause.Timeout && rank === operation.context.rank) return lateness(operation);
  }
  return undefined;
}

function disputed({ context, turn }: DeviceOperation): number | undefined {
  return disputedTurn(context.fabric, turn || context.turn);
}

/** For an operation whose kernel has given up. */
export function whyStopped(operation: DeviceOperation): Verdict {
  const { fabric } = operation.context;
  const { board } = operation.links as Links;
  const turn = disputed(operation);
  const gone = ranksOf(fabric).filter((rank) => isGone(fabric, rank));
  const found =
    published(fabric) ?? (turn === undefined ? reported(operation, operation.links as Links) : dispute(fabric, turn));
  if (found) return found;
  const late = ranksOf(fabric).find((rank) => board.report(rank)[Report.Cause] === Cause.Timeout);
  if (late === undefined && gone.length > 0) return departure(fabric, gone, operation.description);
  const { ranks, text } = absentees(operation);
  return { code: 'Timeout', message: `The kernel of rank ${late} timed out: ${text}`, ranks };
}

/** A send or receive needs its peer only for what that peer has not already done. */
function lostPeers(operation: DeviceOperation, gone: readonly number[]): number[] {
  const { context, turn, call } = operation;
  if (turn > 0) return notFinished(context.fabric, turn).filter((peer) => gone.includes(peer));
  const peers = peersOf(operation);
  const lost = peers.filter((peer) => gone.includes(peer));
  const dead = lost.filter((peer) => hasDied(context.fabric, peer));
  if (dead.length > 0 || lost.length < peers.length) return dead;
  const isSent = call.plan.role === Role.Receive && isMatched(operation);
  // A send may be about to end, having been received.
  const certain = operation.deserted;
  operation.deserted = true;
  return certain && !isSent ? lost : [];
}

function auditLinks(operations: readonly DeviceOperation[], now: number): Verdict | undefined {
  const first = operations.find(({ turn }) => turn > 0) ?? operations[0];
  const { context, links } = first;
  const { fabric } = context;
  // Ranks that fail publish before they leave, so look in the opposite order.
  const gone = ranksOf(fabric).filter((rank) => isGone(fabric, rank));
  const verdict = published(fabric);
  if (verdict) return verdict;

  const turn = disputed(first);
  if (turn !== undefined) {
    context.disputedSince = Math.min(context.disputedSince, now);
    const late = notEntered(fabric, turn).some((rank) => !gone.includes(rank));
    return late && now - context.disputedSince < DISPUTE_GRACE_MS ? undefined : dispute(fabric, turn);
  }
  for (const operation of gone.length > 0 ? operations : []) {
    const lost = operation.turn > 0 && operation !== first ? [] : lostPeers(operation, gone);
    if (lost.length > 0) return departure(fabric, lost, operation.description);
  }
  return reported(first, links as Links);
}

export function audit({ context, pending }: DeviceRank, now: number): void {
  const operations = pending.filter(({ settled }) => !settled);
  const linked = operations.filter(({ links, withdrawn }) => links && !withdrawn);
  const verdict = linked.length > 0 ? auditLinks(linked, now) : undefined;
  if (verdict) return fail(context, verdict);
  for (const operation of operations) {
    const { signal } = operation.call.options;
    if (operation.settled || context.failure) continue;
    if (signal?.aborted) operation.cancel(abortedBy(signal, operation));
    else if (operation.links) checkDeadline(operation, now);
  }
}

function checkDeadline(operation: DeviceOperation, now: number): void {
  const waited = now - operation.startedAt;
  if (waited >= operation.timeout) operation.cancel(lateness(operation));
  else warnIfLong(operation, waited, operation.rank.pending);
}

/** Whether this thread has long been blocked on an operation that needs a call which it has yet to make. */
function isStalled(operation: DeviceOperation, since: number): boolean {
  const { context, lane, turn } = operation;
  if (!context.allInThread || context.failure || performance.now() - since < STALL_MS) return false;
  if (turn > 0) return [...openContexts].some((other) => other.hash === context.hash && other.turn < turn);
  return operation.peer === ANY || partnersOf(operation).some(({ launched }) => launched < lane.launched);
}

export function refuseStalled(operation: DeviceOperation, since: number): void {
  if (isStalled(operation, since)) operation.cancel(stall(operation));
}

/** For a rank that is waiting for room in its stream. */
export function refuseOverrun({ pending: [oldest], context }: DeviceRank, since: number): void {
  if (!oldest || !isStalled(oldest, since)) return;
  const message = `The stream of rank ${context.rank} is full, and ${absentees(oldest).text}. Let the ranks of a thread call in turn`;
  fail(context, { code: 'InvalidUsage', message, ranks: [] });
}
