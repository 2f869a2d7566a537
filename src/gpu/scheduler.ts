// Decides when operations go into their streams. Nearly always that is at once. But ranks of one thread share a default
// stream, where the first to call would shut the others out, so its operation is held until they have called too.
import { fail } from '../communicator/failure.js';
import { Role } from '../communicator/planner.js';
import { ANY } from '../plan/step.js';
import { conflicts } from './conflicts.js';
import type { DeviceLane, DeviceOperation } from './device-operation.js';
import { held } from './held.js';
import { chooseSender } from './receives.js';
import { launchWave } from './wave.js';

let batches = 0;
let launching = false;

/** The lanes of this thread's ranks on the device that take part in the operation. */
export function partnersOf({ rank, call, context, lane, peer }: DeviceOperation): DeviceLane[] {
  const { role } = call.plan;
  if (role === Role.Collective) return rank.collectiveLanes.filter((other) => other !== lane);
  const other = peer === ANY ? undefined : rank.siblings[peer];
  return other ? [other.lane(role === Role.Send ? Role.Receive : Role.Send, context.rank)] : [];
}

/** Whether it may enter its stream while a partner has not, which takes a stream that the caller chose. */
function goesAlone({ call, transit }: DeviceOperation): boolean {
  return call.options.stream !== undefined || transit?.waits === false;
}

function isInTheWay(earlier: DeviceOperation, later: DeviceOperation): boolean {
  const queued = earlier.timeline === later.timeline && earlier.batch !== later.batch;
  return (queued && later.call.options.stream !== undefined) || conflicts(earlier, later);
}

/** The held operations that nothing earlier is in the way of. */
function candidates(): DeviceOperation[] {
  const lanes = new Set<DeviceLane>();
  const earlier: DeviceOperation[] = [];
  const found: DeviceOperation[] = [];
  for (const operation of held) {
    const free = !lanes.has(operation.lane) && !earlier.some((other) => isInTheWay(other, operation));
    if (free && chooseSender(operation)) found.push(operation);
    lanes.add(operation.lane);
    earlier.push(operation);
  }
  return found;
}

/** Those whose partners go with them or have gone ahead; failing that, those that need not wait for theirs. */
function nextWave(forced: boolean): DeviceOperation[] {
  const all = candidates();
  const keep = (excused: (operation: DeviceOperation, partner: DeviceLane) => boolean) => {
    const hasPartners = (operation: DeviceOperation) =>
      partnersOf(operation).every(
        (lane) => lane.launched + Number(lane.next !== undefined) > operation.lane.launched || excused(operation, lane),
      );
    for (const operation of all) operation.lane.next = operation;
    for (let wave = all, length = -1; ; length = wave.length) {
      // Part of a group could fill the stream with a wait that only the rest would end.
      const lacking = new Set(wave.filter((operation) => !hasPartners(operation)).map(({ batch }) => batch));
      for (const { batch, lane } of wave) if (lacking.has(batch)) lane.next = undefined;
      wave = wave.filter(({ batch }) => !lacking.has(batch));
      if (wave.length !== length) continue;
      for (const operation of all) operation.lane.next = undefined;
      return wave;
    }
  };
  const heldLanes = new Set([...held].map(({ lane }) => lane));
  const wave = keep((operation, partner) => goesAlone(operation) && !heldLanes.has(partner));
  return wave.length > 0 ? wave : keep((operation) => forced || goesAlone(operation));
}

/** A collective behind a sibling's part in it, in the same stream, could never start. */
function checkStream(operation: DeviceOperation): void {
  const { rank, turn, timeline, context } = operation;
  if (turn === 0 || operation.call.options.stream === undefined) return;
  if (!rank.collectiveLanes.some(({ lastTurn, lastStream }) => lastTurn >= turn && lastStream === timeline)) return;
  const message =
    `Rank ${context.rank} has put operation ${operation.description} in the same stream as another rank, where the ` +
    'first shuts the second out. Give each rank a stream, or make the calls in a group';
  fail(context, { code: 'InvalidUsage', message, ranks: [] });
}

function launch(wave: readonly DeviceOperation[]): void {
  const { gpu } = wave[0].timeline;
  if (wave.every(({ timeline }) => timeline.gpu === gpu)) return launchWave(wave);
  launchWave(wave.filter(({ timeline }) => timeline.gpu === gpu));
  launch(wave.filter(({ timeline }) => timeline.gpu !== gpu));
}

/** Launching may wait for room in a stream, and polls meanwhile. Nothing else must be launched from in there. */
function exclusively(wave: readonly DeviceOperation[]): void {
  launching = true;
  try {
    launch(wave);
  } finally {
    launching = false;
  }
}

/** @param forced The caller is about to block, so no partner will come. */
export function releaseHeld(forced: boolean): void {
  while (held.size > 0 && !launching) {
    const wave = nextWave(forced);
    if (wave.length === 0) return;
    for (const operation of wave) held.delete(operation);
    exclusively(wave);
  }
}

/** Whether these are one operation that needs nobody in its stream, or one collective of all the ranks here. */
function isWave(operations: readonly DeviceOperation[]): boolean {
  const [first] = operations;
  const { siblings, collectiveLanes } = first.rank;
  if (operations.length === 1 && first.peer !== ANY && (goesAlone(first) || partnersOf(first).length === 0))
    return true;
  if (operations.length !== collectiveLanes.length || first.turn === 0) return false;
  return operations.every(({ rank, turn }) => rank.siblings === siblings && turn === first.turn);
}

/** Starts a group's operations, or a single one. They have taken their turns. */
export function start(operations: readonly DeviceOperation[]): void {
  const now = performance.now();
  batches++;
  for (const operation of operations) {
    operation.batch = batches;
    operation.startedAt = now;
    if (operation.transit) operation.turn = operation.transit.host.turn;
  }
  if (operations.length === 1) checkStream(operations[0]);
  let live = operations;
  for (const operation of operations) {
    if (operation.context.failure) operation.settle(operation.context.failure);
    if (operation.settled) live = live.filter((other) => other !== operation);
  }
  if (live.length === 0) return;
  if (held.size === 0 && isWave(live)) return exclusively(live);
  for (const operation of live) held.add(operation);
  releaseHeld(false);
}
