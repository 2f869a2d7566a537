// Works out which earlier operations each new one waits for.
import { CollectiveError } from '../errors/collective-error.js';
import { ANY } from '../plan/step.js';
import type { Lane } from './context.js';
import { type Accessor, Hazards } from './hazards.js';
import type { Operation, Ticket } from './operation.js';
import { Role } from './planner.js';
import { type StreamState, stateOf } from './stream.js';

/** What orders one rank's operations across all its communicators. */
interface RankOrder {
  readonly hazards: Hazards;
  /** Its previous collective, or those of its previous group. */
  lastCollectives: Ticket[];
}

const orders = new WeakMap<object, RankOrder>();

function orderOf({ context: { endpoint } }: Operation): RankOrder {
  let order = orders.get(endpoint.lineage);
  if (!order) {
    order = { hazards: new Hazards(), lastCollectives: [] };
    orders.set(endpoint.lineage, order);
  }
  return order;
}

function isCollective({ call }: Accessor): boolean {
  return call.plan.role === Role.Collective;
}

/** Puts an operation behind those that it follows and, unless it has been abandoned, those of its lane and arrays. */
function place(operation: Operation): void {
  const { context, call, lane } = operation;
  const after = new Set<Ticket | undefined>(operation.follows);
  if (!operation.settled) {
    after.add(lane.last);
    // A message goes to the earliest receive that could take it.
    if (call.plan.role === Role.Receive) after.add(context.lane({ role: Role.Receive, peer: ANY }).last);
    orderOf(operation).hazards.add(operation, (earlier, readsItsOutput) => {
      after.add(earlier.ticket);
      if (readsItsOutput) earlier.readers.push(operation);
    });
    lane.last = operation.ticket;
  }
  operation.after = [...after].filter((ticket): ticket is Ticket => ticket?.operation !== undefined);
}

/**
 * Puts operations that start together behind the earlier ones, calling `start` with each once its `after` is set. To
 * streams and to implicit order they are one operation.
 */
export function sequence(operations: readonly Operation[], start: (operation: Operation) => void): void {
  const streams = new Set<StreamState>();
  for (const { stream } of operations) if (stream) streams.add(stateOf(stream));
  const streamTails = streams.size === 0 ? [] : [...streams].flatMap((stream) => stream.tail);
  // Waiting for the last operation in each lane is waiting for them all.
  const lasts = new Map<Lane, Operation>();

  for (const operation of operations) {
    const implicit = isCollective(operation) && operation.context.settings.config.launchOrderImplicit;
    operation.follows = streamTails.concat(
      implicit ? orderOf(operation).lastCollectives : [],
      lasts.get(operation.lane)?.ticket ?? [],
    );
    lasts.set(operation.lane, operation);
    place(operation);
    start(operation);
  }

  const collectives = [...lasts.values()].filter(isCollective);
  for (const operation of collectives) orderOf(operation).lastCollectives = [];
  for (const operation of collectives) orderOf(operation).lastCollectives.push(operation.ticket);
  for (const stream of streams) stream.tail = [...lasts.values()].map(({ ticket }) => ticket);
}

/** Works out the order of all unfinished operations afresh, so that nothing waits on account of an abandoned one. */
export function resequence(operations: readonly Operation[], start: (operation: Operation) => void): void {
  for (const operation of operations) {
    forgetOrder(operation);
    operation.lane.last = undefined;
    operation.readers.length = 0;
  }
  for (const operation of operations) {
    place(operation);
    start(operation);
  }
}

export function forgetOrder(operation: Operation): void {
  orderOf(operation).hazards.remove(operation);
}

/** In a group nothing says whether a send or a receive on the same bytes goes first. */
export function checkGroupOverlap(operations: readonly Accessor[]): void {
  if (operations.every(isCollective)) return;
  const hazards = new Map<object, Hazards<Accessor>>();
  for (const operation of operations.filter((candidate) => !isCollective(candidate))) {
    const own = hazards.get(operation.context.endpoint.lineage) ?? new Hazards<Accessor>();
    hazards.set(operation.context.endpoint.lineage, own);
    own.add(operation, (earlier) => {
      if (earlier.call.plan.role === operation.call.plan.role) return;
      const message = `In one group, ${earlier.description} overlaps ${operation.description}; use separate arrays`;
      throw new CollectiveError('InvalidUsage', message);
    });
  }
}
