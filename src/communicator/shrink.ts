import { setTimeout as delay } from 'node:timers/promises';
import { WARN_AFTER_MS } from '../bootstrap/rendezvous.js';
import { CollectiveError } from '../errors/collective-error.js';
import { invalid } from '../errors/invalid.js';
import { formatRanks } from '../errors/ranks.js';
import { Ballot, type Decision } from '../health/ballot.js';
import { checkOptions, checkRank, type Options } from './arguments.js';
import { type Context, errorOf, openContexts } from './context.js';
import type { Child } from './split.js';
import type { CallOptions } from './types.js';

export interface ShrinkOptions extends Pick<CallOptions, 'timeout' | 'signal'> {
  /** Ranks to leave out although they have not gone, such as the `ranks` of a `Timeout`. Nobody waits for those. */
  exclude?: readonly number[];
}

const MAX_PAUSE_MS = 50;

const ballots = new WeakMap<Context, { readonly ballot: Ballot; busy: boolean }>();

async function agree(parent: Context, ballot: Ballot, excluded: number[], options: Options): Promise<Decision> {
  const { timeout = parent.settings.config.timeout, signal } = options;
  const start = performance.now();
  let warnAfter = timeout === Infinity ? Infinity : WARN_AFTER_MS;
  for (;;) {
    if (signal?.aborted) throw new CollectiveError('Aborted', 'shrink() was aborted', { cause: signal.reason });
    if (!openContexts.has(parent)) {
      throw new CollectiveError(
        'InvalidUsage',
        'The communicator has been destroyed or aborted; shrink it before that',
      );
    }
    const decision = ballot.count(excluded);
    if (decision !== undefined) return decision;

    const waited = performance.now() - start;
    const late = () => `${formatRanks(ballot.missing)} to call shrink()`;
    if (waited >= timeout) {
      const message = `Timed out after ${timeout} ms waiting for ${late()}. Call it again with those in \`exclude\`, or raise \`timeout\``;
      throw errorOf({ code: 'Timeout', message, ranks: ballot.missing });
    }
    if (waited >= warnAfter) {
      parent.settings.log.alert(`Still waiting for ${late()}`);
      warnAfter = Infinity;
    }
    await delay(Math.min(waited / 8, MAX_PAUSE_MS));
  }
}

/** Resolves with the communicator of the survivors, or null if this rank is not one. */
export async function findSurvivors(parent: Context, options: ShrinkOptions = {}): Promise<Child | null> {
  if (typeof options !== 'object' || options === null || Array.isArray(options)) {
    throw invalid('options', 'an object such as { exclude }', options);
  }
  const { exclude = [], ...limits } = options;
  if (!Array.isArray(exclude)) throw invalid('exclude', 'an array of ranks', exclude);
  const excluded = Array.from(exclude, (rank, index) => checkRank(rank, `exclude[${index}]`, parent.size));
  const checked = checkOptions(limits, 0);

  const { endpoint, settings, offers } = parent;
  const state = ballots.get(parent) ?? {
    ballot: new Ballot(parent.fabric, () => endpoint.proposeRegion()),
    busy: false,
  };
  ballots.set(parent, state);
  if (state.busy) throw new CollectiveError('InvalidUsage', 'This communicator is already shrinking; await that call');
  state.busy = true;
  const decision = await agree(parent, state.ballot, excluded, checked).finally(() => {
    state.busy = false;
  });
  if (!decision) return null;
  const { survivors, regions } = decision;
  const members = survivors.map((rank) => parent.members[rank]);
  const membership = { endpoint, members, offers: survivors.map((rank) => offers[rank]), regions };
  return { membership, settings, parentRanks: survivors };
}
