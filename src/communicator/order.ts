// Works out which earlier operations each new one waits for.
import type { Endpoint } from '../bootstrap/endpoint.js';
import { CollectiveError } from '../errors/collective-error.js';
import { ANY } from '../plan/step.js';
import { Hazards } from './hazards.js';
import type { Operation, Ticket } from './operation.js';
import { Role } from './planner.js';
import { stateOf } from './stream.js';

/** What orders one rank's operations across all its communicators. */
interface RankOrder {
  readonly hazards: Hazards;
  /** Its previous collective, or those of its previous group. */
  lastCollectives: readonly Ticket[];
}

const orders = new WeakMap<Endpoint, RankOrder>();

function orderOf({ context: { endpoint } }: Operation): RankOrder {
  let order = orders.get(endpoint);
  if (!order) {
    order = { hazards: new Hazards(), lastCollectives: [] };
    orders.set(endpoint, order);
  }
  return order;
}

/** Waiting for the last operation in each lane is waiting for them all. */
function lastInEachLane(operations: readonly Operation[]): Ticket[] {
  return [...new Map(operations.map(({ lane, ticket }) => [lane, ticket])).values()];
}

function isCollective({ call }: Operation): boolean {
  return call.plan.role === Role.Collective;
}

/**
 * Puts operations that start together behind the earlier ones, calling `start` with each and what it waits for. To
 * streams and to implicit order they are one operation.
 */
export function sequence(
  operations: readonly Operation[],
  start: (operation: Operation, after: Ticket[]) => void,
): void {
  const streams = new Set(operations.flatMap(({ call }) => (call.options.stream ? stateOf(call.options.stream) : [])));
  const streamTails = [...streams].flatMap((stream) => stream.tail);

  for (const operation of operations) {
    const { context, call, lane } = operation;
    const order = orderOf(operation);
    const after = new Set([lane.last, ...streamTails]);
    // A message goes to the earliest receive that could take it.
    if (call.plan.role === Role.Receive) after.add(context.lane({ role: Role.Receive, peer: ANY }).last);
    if (isCollective(operation) && context.settings.config.launchOrderImplicit) {
      for (const ticket of order.lastCollectives) after.add(ticket);
    }
    order.hazards.add(operation, (earlier, readsItsOutput) => {
      after.add(earlier.ticket);
      if (readsItsOutput) earlier.readers.push(operation);
    });
    start(
      operation,
      [...after].filter((ticket): ticket is Ticket => ticket?.operation !== undefined),
    );
    lane.last = operation.ticket;
  }

  const collectives = operations.filter(isCollective);
  for (const order of new Set(collectives.map(orderOf))) {
    order.lastCollectives = lastInEachLane(collectives.filter((operation) => orderOf(operation) === order));
  }
  if (operations.length > 0) for (const stream of streams) stream.tail = lastInEachLane(operations);
}

export function forgetOrder(operation: Operation): void {
  orderOf(operation).hazards.remove(operation);
}

/** In a group nothing says whether a send or a receive on the same bytes goes first. */
export function checkGroupOverlap(operations: readonly Operation[]): void {
  const hazards = new Map<Endpoint, Hazards>();
  for (const operation of operations.filter((candidate) => !isCollective(candidate))) {
    const own = hazards.get(operation.context.endpoint) ?? new Hazards();
    hazards.set(operation.context.endpoint, own);
    own.add(operation, (earlier) => {
      if (earlier.call.plan.role === operation.call.plan.role) return;
      const message = `In one group, ${earlier.description} overlaps ${operation.description}; use separate arrays`;
      throw new CollectiveError('InvalidUsage', message);
    });
  }
}
