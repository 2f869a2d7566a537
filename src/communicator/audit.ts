// Looks into operations that are not finishing: ranks that disagree or have gone, faults, and deadlines.
import { listener } from '../engine/driver.js';
import { refuseLeftover } from '../engine/executor.js';
import { isActive } from '../engine/scheduler.js';
import { dispute, disputedTurn, strayMessage } from '../health/mismatch.js';
import { departure, hasDied, isGone, notEntered, notFinished, ranksOf } from '../health/presence.js';
import { findBreach } from '../health/reach.js';
import { surveyDelay } from '../health/survey.js';
import { published, type Verdict } from '../health/verdict.js';
import { views } from '../memory/window.js';
import { Fault, Op } from '../plan/layout.js';
import { mayStillDeliver } from '../transports/net.js';
import { lateness, peersOf, stall, warnIfLong } from './absentees.js';
import { type Context, openContexts } from './context.js';
import { followKnot, lookForCycles } from './cycles.js';
import { fail, giveUp } from './failure.js';
import type { Operation } from './operation.js';
import { Role } from './planner.js';
import { auditor, isStuck, queued, withEngine } from './queue.js';
import { retract } from './waits.js';

const { f64 } = views;

/** A disagreement waits this long for late ranks, so that the report can say which call is the odd one. */
export const DISPUTE_GRACE_MS = 250;
/** Each search for leftovers disturbs the progress thread, so they soon become rare. */
const SEARCH_BACKOFF = 4;
/** A socket that has ended is blamed only once there has been time to hear why. */
const BREACH_GRACE_MS = 2000;

function faultOf({ context, record, description, call }: Operation): Verdict {
  const count = f64[record + Op.FaultCount];
  if (f64[record + Op.Fault] === Fault.Mismatch) return strayMessage(context.fabric, record);
  if (f64[record + Op.Fault] === Fault.Garbled) {
    const peer = f64[record + Op.FaultPeer];
    const message = `What rank ${context.rank} got from rank ${peer} in operation ${description} is damaged. Check the network between the two`;
    return { code: 'RemoteError', message, ranks: [peer] };
  }
  if (f64[record + Op.Fault] === Fault.Overflow && call.output) {
    const message = `\`out\` has ${call.output.length} elements, but ${count} arrive in operation ${description}`;
    return { code: 'InvalidArgument', message, ranks: [] };
  }
  return { code: 'SystemError', message: `There is not enough memory for operation ${description}`, ranks: [] };
}

function firstCollective({ pending }: Context): Operation | undefined {
  for (const operation of pending) if (operation.turn > 0) return operation;
  return undefined;
}

function knowsEveryCall(context: Context, now: number): boolean {
  const collective = firstCollective(context);
  return !collective || context.survey.isComplete(collective.turn, now);
}

/**
 * Sockets hold so much that ranks which only send can be further apart than their logs reach. But a message that is
 * left over from an earlier turn shows that they disagreed.
 */
function lookForLeftovers(collective: Operation, now: number): void {
  const { context, record } = collective;
  if (!context.fabric.remote || now < collective.searchAt) return;
  collective.searchAt = now + SEARCH_BACKOFF * (now - collective.startedAt);
  withEngine(() => {
    if (!isStuck(collective) || f64[record + Op.Fault] !== Fault.None) return;
    for (const peer of context.fabric.dialledPeers()) refuseLeftover(collective.record, peer);
  });
}

function checkDeadline(operation: Operation, now: number): void {
  const waited = now - operation.startedAt;
  if (waited >= operation.timeout && knowsEveryCall(operation.context, now)) giveUp(operation, lateness(operation));
  else warnIfLong(operation, waited, operation.context.pending);
}

/** A receive from any rank outlasts those that close while others remain, but not one that dies. */
function lostPeers(operation: Operation, gone: ReadonlySet<number>): number[] {
  const peers = peersOf(operation);
  const { fabric } = operation.context;
  // A goodbye can overtake the data that was sent before it.
  const isComing = (peer: number) =>
    operation.call.plan.role === Role.Receive && fabric.linksTo(peer).slice(-1).some(mayStillDeliver);
  const lost = peers.filter((peer) => gone.has(peer) && (hasDied(fabric, peer) || !isComing(peer)));
  return lost.length === peers.length ? lost : lost.filter((peer) => hasDied(fabric, peer));
}

/** A send or receive needs its peer only for what that peer has not already done. */
function checkPeers(operation: Operation, gone: ReadonlySet<number>): void {
  const { context, record } = operation;
  if (!isActive(record) || lostPeers(operation, gone).length === 0) return;
  withEngine(() => {
    const lost = isStuck(operation) && f64[record + Op.Fault] === Fault.None ? lostPeers(operation, gone) : [];
    if (lost.length === 0) return;
    fail(context, published(context.fabric) ?? departure(context.fabric, lost, operation.description));
  });
}

function checkSockets(context: Context, { description }: Operation, now: number): void {
  const breach = findBreach(context.fabric, description);
  context.brokenSince = breach ? Math.min(context.brokenSince, now) : Infinity;
  if (breach && (breach.certain || now - context.brokenSince >= BREACH_GRACE_MS)) fail(context, breach.verdict);
}

function auditContext(context: Context, now: number, final: boolean): void {
  const { fabric, pending } = context;
  fabric.remote?.catchUp();
  // Ranks that fail publish before they leave, so look in the opposite order.
  const gone = new Set(ranksOf(fabric).filter((rank) => isGone(fabric, rank)));
  const verdict = published(fabric);
  // A rank that was told of a cycle may have aborted or left just now. The cycle is the better account.
  if (verdict || gone.size > 0) followKnot();
  if (pending.size === 0) return;
  if (verdict) return fail(context, verdict);

  const operations = [...pending];
  const collective = firstCollective(context);
  const faulty = operations.find(({ record }) => f64[record + Op.Fault] !== Fault.None);
  const disputed = disputedTurn(fabric, collective?.turn ?? context.turn);
  if (collective && now - collective.startedAt >= surveyDelay(context.size)) {
    context.survey.prepareFor(collective.startedAt + collective.timeout, collective.turn, now);
    if (knowsEveryCall(context, now)) lookForLeftovers(collective, now);
  }
  if (disputed !== undefined) {
    context.disputedSince = Math.min(context.disputedSince, now);
    const late = notEntered(fabric, disputed).some((rank) => !gone.has(rank));
    const waited = knowsEveryCall(context, now) && now - context.disputedSince >= DISPUTE_GRACE_MS;
    if (final || !late || waited) fail(context, dispute(fabric, disputed));
    return;
  }

  if (faulty) {
    if (faulty.turn > 0 && f64[faulty.record + Op.Fault] === Fault.Mismatch && !knowsEveryCall(context, now)) return;
    return withEngine(() => {
      // The peer logged its call before it sent, but perhaps only after we looked.
      if (disputedTurn(fabric, collective?.turn ?? context.turn) === undefined) fail(context, faultOf(faulty));
    });
  }

  const absent = collective ? notFinished(fabric, collective.turn).filter((rank) => gone.has(rank)) : [];
  if (collective && absent.length > 0) return fail(context, departure(fabric, absent, collective.description));

  checkSockets(context, operations[0], now);
  for (const operation of operations) {
    if (!operation.settled && operation.turn === 0 && gone.size > 0) checkPeers(operation, gone);
    if (!operation.settled) checkDeadline(operation, now);
  }
}

function audit(final: boolean): number {
  const now = performance.now();
  lookForCycles(now);
  for (const context of openContexts) if (context.pending.size > 0) auditContext(context, now, final);
  let deadline = Infinity;
  for (const { startedAt, timeout, settled } of queued.values())
    if (!settled) deadline = Math.min(deadline, startedAt + timeout);
  return deadline;
}

/** Has the queue audited. */
export function startAuditing(): void {
  auditor.audit = audit;
  auditor.stirred = retract;
  auditor.refuse = (stalled) => giveUp(stalled, stall(stalled));
  listener.crashed = (cause) => {
    const message = `The progress thread failed: ${cause.message}`;
    for (const context of openContexts) {
      if (context.pending.size > 0) fail(context, { code: 'InternalError', message, ranks: [], cause });
    }
  };
}
