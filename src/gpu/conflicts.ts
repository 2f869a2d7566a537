// Which of a rank's operations must wait for which.
import { Role } from '../communicator/planner.js';
import type { Span } from '../communicator/span.js';
import { ANY } from '../plan/step.js';
import type { DeviceOperation } from './device-operation.js';

function overlap(some: readonly Span[], others: readonly Span[]): boolean {
  return some.some((span) => others.some((other) => span.overlaps(other)));
}

export function readsOutputOf(earlier: DeviceOperation, later: DeviceOperation): boolean {
  return overlap(earlier.call.outputs, later.call.inputs);
}

export function conflicts(earlier: DeviceOperation, later: DeviceOperation): boolean {
  if (earlier.rank.family !== later.rank.family) return false;
  if (earlier.lane === later.lane) return true;
  const both = (role: Role) => earlier.call.plan.role === role && later.call.plan.role === role;
  if (both(Role.Receive) && earlier.rank === later.rank && (earlier.peer === ANY || later.peer === ANY)) return true;
  if (both(Role.Collective) && earlier.batch !== later.batch && later.context.settings.config.launchOrderImplicit) {
    return true;
  }
  const { inputs, outputs } = earlier.call;
  return readsOutputOf(earlier, later) || overlap([...inputs, ...outputs], later.call.outputs);
}
