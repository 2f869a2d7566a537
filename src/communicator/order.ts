// Works out which earlier operations each new one waits for.
import { CollectiveError } from '../errors/collective-error.js';
import { type Accessor, Hazards } from './hazards.js';
import type { Operation, Ticket } from './operation.js';
import { Role } from './planner.js';
import type { Span } from './span.js';
import { type StreamState, stateOf } from './stream.js';

/** What orders one rank's operations across all its communicators. */
export interface RankOrder {
  readonly hazards: Hazards;
  /** Its previous collective, or those of its previous group. */
  lastCollectives: Ticket[];
}

const orders = new WeakMap<object, RankOrder>();

export function orderFor(lineage: object): RankOrder {
  const order = orders.get(lineage) ?? { hazards: new Hazards(), lastCollectives: [] };
  orders.set(lineage, order);
  return order;
}

function isCollective({ call }: Accessor): boolean {
  return call.plan.role === Role.Collective;
}

const NONE: readonly Ticket[] = [];

function isUnfinished(ticket: Ticket | undefined): ticket is Ticket {
  return ticket?.operation !== undefined;
}

/** Puts an operation behind those that it follows and, unless it has been abandoned, those of its lane and arrays. */
function place(operation: Operation): void {
  const { context, call, lane, follows } = operation;
  const after = follows.length === 0 ? [] : follows.filter(isUnfinished);
  operation.after = after;
  if (operation.settled) return;
  if (isUnfinished(lane.last)) after.push(lane.last);
  lane.last = operation.ticket;
  // A message goes to the earliest receive that could take it.
  const { last } = context.anyLane;
  if (call.plan.role === Role.Receive && last !== operation.ticket && isUnfinished(last)) after.push(last);
  context.order.hazards.add(operation, (earlier, readsItsOutput) => {
    // Naming one twice would only waste room.
    if (after.at(-1) !== earlier.ticket) after.push(earlier.ticket);
    if (readsItsOutput) earlier.readers.push(operation);
  });
}

/**
 * Puts operations that start together behind the earlier ones, calling `start` with each once its `after` is set. To
 * streams and to implicit order they are one operation.
 */
export function sequence(operations: readonly Operation[], start: (operation: Operation) => void): void {
  const streams: StreamState[] = [];
  for (const { stream } of operations) if (stream && !streams.includes(stateOf(stream))) streams.push(stateOf(stream));
  const streamTails = streams.length === 0 ? NONE : streams.flatMap((stream) => stream.tail);
  // Waiting for the last operation in each lane is waiting for them all.
  const lasts: Operation[] = [];

  for (const operation of operations) {
    const { context, lane } = operation;
    const implicit = isCollective(operation) && context.settings.config.launchOrderImplicit;
    let follows = implicit ? streamTails.concat(context.order.lastCollectives) : streamTails;
    if (lane.place < lasts.length && lasts[lane.place].lane === lane) follows = [...follows, lasts[lane.place].ticket];
    else lane.place = lasts.length;
    lasts[lane.place] = operation;
    operation.follows = follows;
    place(operation);
    start(operation);
  }

  for (const last of lasts) if (isCollective(last)) last.context.order.lastCollectives = [];
  for (const last of lasts) if (isCollective(last)) last.context.order.lastCollectives.push(last.ticket);
  for (const stream of streams) stream.tail = lasts.map(({ ticket }) => ticket);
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
  operation.context.order.hazards.remove(operation);
}

/** So few operations are quicker to compare in pairs, which nearly always shows that all is well. */
const MAX_COMPARED = 16;

function hasOverlap(operations: readonly Accessor[]): boolean {
  for (const { call: send } of operations) {
    if (send.plan.role !== Role.Send) continue;
    for (const { call } of operations)
      if (call.plan.role === Role.Receive && call.output?.overlaps(send.input as Span)) return true;
  }
  return false;
}

/** In a group nothing says whether a send or a receive on the same bytes goes first. */
export function checkGroupOverlap(operations: readonly Accessor[]): void {
  if (operations.length <= MAX_COMPARED ? !hasOverlap(operations) : operations.every(isCollective)) return;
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
