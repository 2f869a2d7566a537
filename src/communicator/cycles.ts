// Tells ranks that wait on each other. A call fails only if it is certain that nothing can end the wait: every thread
// concerned is in a Sync call or has an empty event loop, and has confirmed that after seeing all the others. If one
// of them could still make another call, there is only a warning.
import { SETTINGS } from '../config/table.js';
import { describeKnot, findKnot, type Knot, type LookUp, waitsIn } from '../health/deadlock.js';
import { isGone, notEntered } from '../health/presence.js';
import { hasOnlyThisTimer } from '../os/event-loop.js';
import { Neighbour } from '../transports/neighbour.js';
import { hasDataInFlight } from '../transports/net.js';
import type { Waits } from '../transports/waits.js';
import { peersOf } from './absentees.js';
import { openContexts } from './context.js';
import { giveUp } from './failure.js';
import type { Operation } from './operation.js';
import { Role } from './planner.js';
import { blockingCall, isStuck, queued, withEngine } from './queue.js';
import { MAX_LISTED, ownWaits, post, progressOf, runningOperations, waitOf } from './waits.js';

const LOOK_MS = 150;
/** How long operations are still before they count as stuck, and before a warning about them. */
const STUCK_MS = 1000;
const WARN_MS = 5000;
/** A process that uses more of a core than this may have V8 at work on something, such as compiling WebAssembly. */
const IDLE_LOAD = 0.25;

const ADVICE = 'Make the calls in an order that matches, or start them together with group() or Promise.all()';

let lookedAt = 0;
let progress = '';
let stillSince = 0;
let cpu = { at: 0, used: 0 };
/** The knot that this thread has confirmed. */
let confirmed: Knot | undefined;

function lookUpIn(): LookUp {
  const endpoints = new Map([...openContexts].map(({ endpoint }) => [endpoint.id, endpoint]));
  return (job, rank) => {
    const endpoint = endpoints.get(job);
    if (!endpoint) return undefined;
    const waits = endpoint.neighbours[rank]
      ? endpoint.neighbours[rank].waits.read()
      : endpoint.network?.waits.get(rank);
    return { thread: endpoint.places[rank].thread, waits };
  };
}

function isProcessIdle(now: number): boolean {
  const { user, system } = process.cpuUsage();
  const before = cpu;
  cpu = { at: now, used: (user + system) / 1000 };
  return cpu.used - before.used < IDLE_LOAD * (now - before.at);
}

/** Whether only a call of a rank that is still there could end it, and not a device or data on the way. */
function needsAnotherCall(operation: Operation, now: number): boolean {
  const { context, turn } = operation;
  const isThere = (rank: number) => !isGone(context.fabric, rank);
  // A `Sync` call that lacks a rank of its own thread has an error of its own.
  if (context.device || (context.allInThread && operation === blockingCall())) return false;
  if (turn === 0) return peersOf(operation).some(isThere);
  const late = context.survey.isComplete(turn, now) ? notEntered(context.fabric, turn) : [];
  return late.length > 0 && late.every(isThere);
}

/** A program that gives a call a signal, or a message a timeout, has its own plan for when nothing comes. */
function hasOwnLimit({ turn, call: { options } }: Operation): boolean {
  return options.signal !== undefined || (turn === 0 && options.timeout !== undefined);
}

/** Whether the program may be about to make another call: after a receive has timed out, or from its event loop. */
function mayGoOn(pending: readonly Operation[], idle: boolean): boolean {
  if (pending.some(({ call, timeout }) => call.plan.role === Role.Receive && timeout < SETTINGS.timeout.default))
    return true;
  return !blockingCall() && !(idle && hasOnlyThisTimer());
}

function stuckness(operations: readonly Operation[], now: number): Waits['stuck'] {
  const idle = isProcessIdle(now);
  if (now - stillSince < STUCK_MS || operations.length > MAX_LISTED) return undefined;
  const pending = [...queued.values()].filter(({ settled }) => !settled);
  if (pending.some(hasOwnLimit) || !operations.every((operation) => needsAnotherCall(operation, now))) return undefined;
  if ([...openContexts].some(({ fabric }) => hasDataInFlight(fabric))) return undefined;
  return mayGoOn(pending, idle) ? 'forNow' : 'forGood';
}

function failIn(knot: Knot, operations: readonly Operation[]): void {
  post({ ...ownWaits(), failedIn: knot.digest });
  const message = `Ranks are waiting on each other, and none can go on:\n${describeKnot(knot)}\n${ADVICE}`;
  for (const operation of operations) {
    const ranks = waitsIn(knot).flatMap(({ comm, rank }) => (comm === operation.context.hash ? rank : []));
    giveUp(operation, { code: 'Mismatch', message, ranks: [...new Set(ranks)] });
  }
}

function warnOf(knot: Knot, operations: readonly Operation[]): void {
  const [{ context }] = operations;
  if (context.warnedOfCycle || operations.some(({ timeout }) => timeout === Infinity)) return;
  context.warnedOfCycle = true;
  if (Math.min(...knot.threads.keys()) !== Neighbour.self.id) return;
  context.settings.log.alert(
    `Ranks have been waiting on each other for ${WARN_MS / 1000} s:\n${describeKnot(knot)}\n${ADVICE}`,
  );
}

/** Whether a thread of the confirmed knot has failed its calls for it, after which the knot no longer shows. */
function hasFailedElsewhere({ digest }: Knot): boolean {
  const lookUp = lookUpIn();
  return ownWaits().waits.some(({ job, helpers }) =>
    helpers.some(([first, last]) => {
      for (let rank = first; rank <= last; rank++) if (lookUp(job, rank)?.waits?.failedIn === digest) return true;
      return false;
    }),
  );
}

function look(now: number): void {
  for (const { fabric } of openContexts) fabric.remote?.catchUp();
  const operations = runningOperations();
  const before = ownWaits();
  if (progress !== progressOf(operations) || before.waits.length === 0) stillSince = now;
  progress = progressOf(operations);
  const stuck = stuckness(operations, now);
  const waits = operations.slice(0, MAX_LISTED).map(waitOf);
  if (stuck !== before.stuck || JSON.stringify(waits) !== JSON.stringify(before.waits)) {
    // What has changed may be that a thread has failed for the knot, which this would forget.
    followKnot();
    if (ownWaits() !== before) return;
    post({ serial: before.serial + 1, waits, stuck, failedIn: before.failedIn });
  }

  const knot = findKnot(Neighbour.self.id, ownWaits(), lookUpIn());
  if (!knot) return;
  if (!knot.forGood) return void (now - stillSince >= WARN_MS && warnOf(knot, operations));
  withEngine(() => {
    // What the others sent before they published has come by now.
    if (!operations.every(isStuck) || progress !== progressOf(operations)) return;
    confirmed = knot;
    if (ownWaits().seen !== knot.digest) post({ ...ownWaits(), seen: knot.digest });
    const others = [...knot.threads].filter(([thread]) => thread !== Neighbour.self.id);
    // A thread that only waits for a knot, and is no part of it, hears of it as of any failure.
    if (others.every(([, { seen }]) => seen === knot.digest)) failIn(knot, operations);
  });
}

/** Fails this thread's calls too if another thread has failed its own for the knot that both confirmed. */
export function followKnot(): void {
  const knot = confirmed;
  if (knot && knot.digest === ownWaits().seen && hasFailedElsewhere(knot))
    withEngine(() => failIn(knot, runningOperations()));
}

export function lookForCycles(now: number): void {
  followKnot();
  if (now - lookedAt < LOOK_MS) return;
  lookedAt = now;
  look(now);
}
