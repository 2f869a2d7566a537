// Publishes what this thread is waiting for, once its operations have been still for a while.

import { isActive } from '../engine/scheduler.js';
import { formatRanks, runsOf } from '../errors/ranks.js';
import { isGone, notEntered, ranksOf } from '../health/presence.js';
import { views } from '../memory/window.js';
import { Op } from '../plan/layout.js';
import { ANY } from '../plan/step.js';
import { tell } from '../trace/channel.js';
import { Neighbour } from '../transports/neighbour.js';
import type { Wait, Waits } from '../transports/waits.js';
import { peersOf } from './absentees.js';
import { openContexts } from './context.js';
import type { Operation } from './operation.js';
import { Role } from './planner.js';
import { queued } from './queue.js';

const { f64 } = views;

/** A thread with more operations under way than these lists only the first, and is never taken to be stuck. */
export const MAX_LISTED = 64;

let posted: Waits = { serial: 0, waits: [] };
let toldNetwork = false;

export function ownWaits(): Waits {
  return posted;
}

/** The operations that wait for no other. */
export function runningOperations(): Operation[] {
  return [...queued.values()].filter(({ record, settled }) => !settled && isActive(record));
}

/** Changes whenever one of them moves. */
export function progressOf(operations: readonly Operation[]): string {
  return operations.map(({ record }) => [Op.Serial, Op.Round, Op.Cursor].map((cell) => f64[record + cell])).join();
}

export function waitOf(operation: Operation): Wait {
  const { context, turn, description, call, peer } = operation;
  const { fabric, rank, members, endpoint, hash, settings } = context;
  const present = (ranks: number[]) => ranks.filter((other) => !isGone(fabric, other));
  const helpers = present(turn > 0 ? ranksOf(fabric) : peersOf(operation));
  const late = turn > 0 ? notEntered(fabric, turn).filter((other) => other !== rank) : helpers;
  const [from, to] = call.plan.role === Role.Send ? [rank, peer] : [peer === ANY ? 'any' : peer, rank];
  const named = settings.config.name === undefined ? '' : ` of "${settings.config.name.slice(0, 40)}"`;
  return {
    job: endpoint.id,
    comm: hash,
    rank,
    call: `${turn > 0 ? 'operation ' : ''}${description}${named}`,
    on: formatRanks(late).slice(0, 100),
    lacks: runsOf(late),
    helpers: runsOf(helpers.map((other) => members[other])),
    message: turn > 0 ? undefined : { sends: call.plan.role === Role.Send, from, to },
    since: Math.round(performance.timeOrigin + operation.startedAt),
  };
}

/** Other nodes hear only of a thread that is stuck, and of the end of that. */
export function post(waits: Waits): void {
  posted = Neighbour.self.waits.write(waits) ? waits : { serial: waits.serial, waits: [] };
  if (posted !== waits) Neighbour.self.waits.write(posted);
  tell('waiting', posted.waits);
  if (!posted.stuck && !toldNetwork) return;
  toldNetwork = posted.stuck !== undefined;
  const networks = new Set([...openContexts].map(({ endpoint }) => endpoint.network));
  for (const network of networks) network?.tell('postWaits', posted);
}

/** Something has started or ended. */
export function retract(): void {
  if (posted.waits.length > 0) post({ serial: posted.serial + 1, waits: [], failedIn: posted.failedIn });
}
