import { checkJob } from '../bootstrap/job.js';
import { openLobby, replacingJob } from '../bootstrap/lobby.js';
import { formatId, localId, MAX_RANKS, parseUniqueId } from '../bootstrap/unique-id.js';
import { onDevice, resolveSettings } from '../config/settings.js';
import { CollectiveError } from '../errors/collective-error.js';
import { invalid } from '../errors/invalid.js';
import { formatRanks, groupRanks } from '../errors/ranks.js';
import { departure, isGone, ranksOf } from '../health/presence.js';
import { published, type Verdict } from '../health/verdict.js';
import { enter } from './admission.js';
import { checkOptions } from './arguments.js';
import { type Context, errorOf, openContexts } from './context.js';
import { callAsync } from './dispatch.js';
import { fail } from './failure.js';
import { allGatherValue } from './messages.js';
import { Role } from './planner.js';
import { type Child, childOf } from './split.js';
import type { CallOptions } from './types.js';

export interface GrowOptions extends Pick<CallOptions, 'timeout' | 'signal'> {
  /** The ranks of the new communicator, members included. */
  size: number;
  /**
   * From `createUniqueId()`. One member gives it here, and each newcomer to `init`. Leave it out for the replacements
   * that `--on-failure replace` starts.
   */
  id?: string;
}

/** `spare` is the id to use if nobody gives one. */
type Card = { size: number; id: string | undefined; spare: string };

function settle(cards: readonly Card[]): { size: number; id: string | undefined } {
  const sizes = groupRanks(cards.map(({ size }) => String(size)));
  const ids = groupRanks(cards.map(({ id }) => id));
  if (sizes.length === 1 && ids.length <= 1) return { size: cards[0].size, id: ids[0]?.value };
  const sides = sizes.length > 1 ? sizes : ids;
  const listed = sides.map(
    ({ value, ranks }, index) => `${sides === sizes ? value : `id ${index + 1}`} on ${formatRanks(ranks)}`,
  );
  const message = `The members disagree on \`${sides === sizes ? 'size' : 'id'}\` in grow(): ${listed.join(' but ')}`;
  throw new CollectiveError('Mismatch', message, { ranks: sides.slice(1).flatMap(({ ranks }) => ranks) });
}

const WATCH_MS = 20;

/** A member that has gone will never join, and one whose communicator has failed may not try to. */
function hasFailed(parent: Context): boolean {
  if (parent.failure || !openContexts.has(parent)) return parent.failure !== undefined;
  const { fabric } = parent;
  fabric.remote?.catchUp();
  const gone = ranksOf(fabric).filter((rank) => isGone(fabric, rank));
  const verdict = published(fabric) ?? (gone.length > 0 && departure(fabric, gone, 'grow()'));
  if (verdict) fail(parent, verdict);
  return Boolean(verdict);
}

/** The members tell each other the id, and then join a new job with the newcomers. */
export async function findNewcomers(parent: Context, options: GrowOptions): Promise<Child> {
  const since = performance.now();
  const prepare = () => {
    if (typeof options !== 'object' || options === null)
      throw invalid('options', 'an object such as { size }', options);
    const { size, id, ...limits } = options;
    if (!Number.isInteger(size) || size < parent.size || size > MAX_RANKS) {
      throw invalid('size', `a whole number of ranks from ${parent.size} to ${MAX_RANKS}`, size);
    }
    if (id !== undefined) parseUniqueId(id, 'id');
    checkOptions(limits, 0);
    // The limits are for the newcomers. Running out of them here would fail the parent.
    return allGatherValue(parent, { size, id: id?.trim(), spare: formatId(localId()) }, undefined);
  };
  const cards = await callAsync<Card[]>(parent, Role.Collective, prepare, undefined, undefined);
  const { size, id } = settle(cards);
  const launcher = replacingJob();
  if (!id && !launcher) {
    throw new CollectiveError(
      'InvalidArgument',
      'grow() needs an `id` on one member, unless the job runs with --on-failure replace',
    );
  }

  const fresh = resolveSettings(undefined, parent.settings);
  const { device } = parent.settings.config;
  const settings = device === undefined ? fresh : onDevice(fresh, device);
  const { timeout = settings.initTimeout, signal } = options;
  const over = new AbortController();
  const watch = setInterval(() => hasFailed(parent) && over.abort(errorOf(parent.failure as Verdict)), WATCH_MS);
  const limits = { timeout, since, signal, doom: over.signal, warn: (message: string) => settings.log.alert(message) };
  try {
    const joining = enter({ ...checkJob(id ?? cards[0].spare, parent.rank, size), grows: true }, settings, limits);
    if (!id && launcher && parent.rank === 0) {
      openLobby(launcher, { id: cards[0].spare, rank: parent.size, size }, over.signal).catch((error) =>
        over.abort(error),
      );
    }
    const joined = await joining;
    joined.endpoint.lineage = parent.endpoint.lineage;
    return childOf(joined, settings);
  } finally {
    clearInterval(watch);
    over.abort();
  }
}
