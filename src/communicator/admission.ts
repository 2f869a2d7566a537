// A death can end a join well on some ranks and badly on others. These keep the two kinds from waiting for each other.
import { type Joined, join } from '../bootstrap/join.js';
import type { Limits } from '../bootstrap/rendezvous.js';
import type { Job } from '../bootstrap/seat.js';
import type { Settings } from '../config/settings.js';
import { formatRanks } from '../errors/ranks.js';
import { hasDied, isGone, ranksOf } from '../health/presence.js';
import { Context, errorOf } from './context.js';
import { findSurvivors } from './shrink.js';
import { childOf } from './split.js';

/** Joins a job. If that fails when others may have got in, they find this rank gone from their communicator. */
export function enter(job: Job, settings: Settings, limits: Limits, ready?: Promise<unknown>): Promise<Joined> {
  const backOut = (joined: Joined) => new Context(childOf(joined, settings).membership, settings).release();
  return join(job, settings, limits, ready, backOut);
}

/** For a communicator made by `grow`: rejects on every rank that is left, or on none. */
export async function confirmGrowth(context: Context): Promise<void> {
  const survivors = (await findSurvivors(context))?.parentRanks ?? [];
  const lost = ranksOf(context.fabric).filter((rank) => !survivors.includes(rank));
  if (lost.length === 0) return;
  // The others may only have left because of those.
  const dead = lost.filter((rank) => isGone(context.fabric, rank) && hasDied(context.fabric, rank));
  const ranks = dead.length > 0 ? dead : lost;
  const message = `The communicator lost ${formatRanks(ranks)} while it grew. Shrink the old one, and grow again`;
  throw errorOf({ code: 'RemoteError', message, ranks });
}
