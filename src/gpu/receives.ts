// Receives on links. Each rank counts on the board the sends that it has called, so the host can tell which receives
// have one without asking the device.
import { Call } from '../communicator/call.js';
import { CANCELLED } from '../communicator/closing.js';
import { Role } from '../communicator/planner.js';
import { ANY } from '../plan/step.js';
import { Pair } from './board.js';
import type { DeviceOperation } from './device-operation.js';
import type { Links } from './links.js';

function hasSent({ board, rank }: Links, peer: number, ordinal: number): boolean {
  return ((Atomics.load(board.words, board.pair(Pair.Sends, peer, rank)) - ordinal) | 0) >= 0;
}

export function isMatched(operation: DeviceOperation): boolean {
  const { links, peer, ordinal, lane, rank } = operation;
  if (peer === ANY) return false;
  const ahead = rank.pending.slice(0, rank.pending.indexOf(operation)).filter((other) => other.lane === lane);
  const waiting = ahead.filter((other) => other.ordinal === 0 && !other.settled).length;
  return hasSent(links as Links, peer, ordinal || lane.launched + waiting + 1);
}

/** A kernel must know its sender, so a receive from any rank is held until there is one. Says whether it may go. */
export function chooseSender(operation: DeviceOperation): boolean {
  const { links, rank, context, lane, call } = operation;
  if (operation.peer !== ANY || !links) return true;
  // The lane of such receives launches nothing, and its count is where the search starts.
  const inTurn = Array.from({ length: context.size }, (_, distance) => (lane.launched + distance) % context.size);
  const peer = inTurn.find((other) => hasSent(links, other, rank.lane(Role.Receive, other).launched + 1));
  if (peer === undefined) return false;
  lane.launched = peer + 1;
  const plan = context.planner.message(Role.Receive, peer, call.plan.signature, call.plan.count);
  operation.lane = rank.lane(Role.Receive, peer);
  operation.call = new Call(plan, call.shape, call.options, undefined, call.output);
  operation.call.result = peer;
  return true;
}

/** For `destroy`, in the order of the calls. A kernel may be halfway through a late message, so the link is lost. */
export function withdrawIfUnmatched(operation: DeviceOperation): void {
  if (operation.settled || operation.call.plan.role !== Role.Receive || isMatched(operation)) return;
  if (operation.ordinal === 0) return operation.cancel(CANCELLED);
  const { board, rank } = operation.links as Links;
  const word = board.pair(Pair.Withdrawn, operation.peer, rank);
  Atomics.compareExchange(board.words, word, 0, operation.ordinal);
  for (const later of operation.rank.pending)
    later.withdrawn ||= later.lane === operation.lane && later.ordinal >= operation.ordinal;
}
