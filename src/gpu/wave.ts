// Puts operations that can run at the same time into one device's streams. The first one's stream runs them all.
import { fail } from '../communicator/failure.js';
import { Role } from '../communicator/planner.js';
import { conflicts } from './conflicts.js';
import { refuseOverrun, verdictOf } from './device-audit.js';
import type { DeviceOperation } from './device-operation.js';
import { fusionOf, launchFused } from './fused-launch.js';
import { launchGated, launchLinked } from './linked-launch.js';
import { pack, unpack } from './lists.js';
import type { Timeline } from './timeline.js';

/** Orders an operation after its rank's earlier ones in other streams. */
function followOthers(lead: Timeline, operation: DeviceOperation): void {
  const { family } = operation.rank;
  family.scattered ||= family.last !== lead;
  family.last = lead;
  if (!family.scattered) return;
  family.scattered = false;
  const points = new Map<Timeline, number>();
  for (const { pending } of family.ranks) {
    for (const earlier of pending) {
      const { runsOn, point } = earlier;
      if (runsOn === undefined || runsOn === lead || earlier.settled) continue;
      family.scattered = true;
      if (conflicts(earlier, operation)) points.set(runsOn, Math.max(point, points.get(runsOn) ?? 0));
    }
  }
  for (const [timeline, point] of points) lead.awaitPoint(timeline, point);
}

/** Launches the collectives that can be fused, and returns the other operations. */
function launchFusable(lead: Timeline, operations: readonly DeviceOperation[]): DeviceOperation[] {
  const rest = new Set(operations);
  for (const { rank, turn } of operations) {
    if (turn === 0 || rank.context.rank !== 0) continue;
    const team = operations.filter((other) => other.turn === turn && other.rank.siblings === rank.siblings);
    const fusion = fusionOf(team.sort((a, b) => a.context.rank - b.context.rank));
    if (!fusion) continue;
    launchFused(lead, fusion, team);
    for (const operation of team) rest.delete(operation);
  }
  return [...rest];
}

/** Gated operations each wait in a stream of their own, and are enqueued in step, since enqueuing may wait too. */
function launchBeside(lead: Timeline, spinning: readonly DeviceOperation[], gated: readonly DeviceOperation[]): void {
  const sides = gated.slice(spinning.length > 0 ? 0 : 1).map((_, index) => lead.side(index));
  lead.precede(sides);
  if (spinning.length > 0) launchLinked(lead, spinning);
  const sendsFirst = gated.toSorted(
    (a, b) => Number(b.call.plan.role === Role.Send) - Number(a.call.plan.role === Role.Send),
  );
  let launching = sendsFirst.map((operation, index) => launchGated(sides[index] ?? lead, operation));
  while (launching.length > 0) launching = launching.filter((launches) => !launches.next().done);
  for (const side of sides) side.precede([lead]);
}

function launchMixture(lead: Timeline, operations: readonly DeviceOperation[]): void {
  const lists = operations.filter(({ scratch }) => scratch !== 0);
  for (const operation of lists) pack(lead, operation);
  for (const { transit } of operations) transit?.begin(lead);
  const rest = launchFusable(lead, operations);
  const [spinning, gated] = [false, true].map((wanted) => rest.filter(({ links }) => links?.gated === wanted));
  launchBeside(lead, spinning, gated);
  for (const { transit } of operations) transit?.end(lead);
  for (const operation of lists) unpack(lead, operation);
  if (lists.length === 0 && rest.length === spinning.length) return;
  lead.mark(operations.reduce((commands, { transit }) => commands + (transit?.commands ?? 0), 0));
}

function enqueue(lead: Timeline, operations: readonly DeviceOperation[]): void {
  let others: Timeline[] | undefined;
  let plain = true;
  for (const operation of operations) {
    const { timeline } = operation;
    if (timeline !== lead && !others?.includes(timeline)) {
      others ??= [];
      others.push(timeline);
      timeline.precede([lead]);
    }
    followOthers(lead, operation);
    plain &&= operation.scratch === 0 && operation.links?.gated === false;
  }
  // The usual two cases are one launch each.
  const fusion = plain ? fusionOf(operations) : undefined;
  if (fusion) launchFused(lead, fusion, operations);
  else if (plain && operations.length === 1) launchLinked(lead, operations);
  else launchMixture(lead, operations);
  if (others) lead.precede(others);
}

export function launchWave(operations: readonly DeviceOperation[]): void {
  const { timeline: lead, rank } = operations[0];
  const finish = (error?: Error) => {
    for (const operation of operations) operation.rank.finish(operation, error);
  };
  for (const operation of operations) operation.ordinal = ++operation.lane.launched;
  lead.poll();
  lead.makeRoom((since) => refuseOverrun(rank, since));
  try {
    lead.gpu.use(() => enqueue(lead, operations));
  } catch (error) {
    for (const { context } of operations) fail(context, verdictOf(error as Error));
    // Some of it may be in the stream.
    lead.gpu.tidy(() => lead.mark());
  }
  for (const operation of operations) {
    operation.runsOn = lead;
    operation.point = lead.issued;
    operation.lane.lastTurn = operation.turn;
    operation.lane.lastStream = lead;
  }
  lead.after(lead.issued, finish);
}
