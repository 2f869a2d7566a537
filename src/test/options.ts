import { checkSize } from '../bootstrap/seat.js';
import { invalid } from '../errors/invalid.js';
import { checkEnv, checkKeys } from '../launch/checks.js';
import { type Placement, placeRank } from './nodes.js';
import { isPowerOfTwo, type Requirements } from './requirements.js';

/** How a multi-rank test is run. */
export interface TestOptions {
  /**
   * How many ranks; a list runs the test once for each count. Under a launcher, other counts are skipped.
   * The default is the launcher's count, or else 2, or the nearest count that `nodes` and `requires` allow.
   */
  ranks?: number | readonly number[];
  /** Makes the ranks act as this many nodes. */
  nodes?: number;
  /** How ranks are dealt to `nodes`: consecutive ranks together (the default), or in turn. */
  placement?: Placement;
  /** Changes to every rank's environment; `undefined` unsets a variable. */
  env?: Readonly<Record<string, string | undefined>>;
  /** Milliseconds that the body and its clean-up may take. The default is 30000; `Infinity` turns it off. */
  timeout?: number;
  requires?: Requirements;
  /** Lets the body kill, stop, delay and disconnect ranks. Under a launcher, such a test is skipped. */
  faults?: boolean;
}

/** One run of a test, with its options checked. */
export interface TestSpec {
  readonly name: string;
  /** Undefined if any count will do. */
  readonly ranks: number | undefined;
  readonly nodes: number | undefined;
  readonly placement: Placement;
  readonly env: NodeJS.ProcessEnv;
  readonly timeout: number;
  readonly requires: Requirements;
  readonly faults: boolean;
}

export const OPTION_NAMES = ['ranks', 'nodes', 'placement', 'env', 'timeout', 'requires', 'faults'];
const DEFAULT_TIMEOUT = 30_000;
/** A week: it stands for no timeout, and leaves timers room to add their margins. */
const MAX_TIMEOUT = 7 * 24 * 3_600_000;
const COUNTS = ['minRanks', 'maxRanks', 'minNodes', 'maxNodes', 'devices'] as const;
const FLAGS = ['powerOfTwo', 'oneRankPerNode'] as const;

function checkRequirements(requires: Requirements): void {
  checkKeys('requires', requires, [...COUNTS, ...FLAGS]);
  for (const key of COUNTS) {
    const value = requires[key] ?? 0;
    if (!Number.isInteger(value) || value < 0) throw invalid(`requires.${key}`, 'a whole number', value);
  }
  for (const key of FLAGS) {
    if (typeof (requires[key] ?? false) !== 'boolean') throw invalid(`requires.${key}`, 'true or false', requires[key]);
  }
}

/** The runs that a test's options ask for. */
export function specsOf(name: string, options: TestOptions): TestSpec[] {
  if (typeof name !== 'string') throw invalid('name', 'a string', name);
  checkKeys('options', options, OPTION_NAMES);
  const {
    ranks,
    nodes,
    placement = 'block',
    env = {},
    timeout = DEFAULT_TIMEOUT,
    requires = {},
    faults = false,
  } = options;
  if (typeof faults !== 'boolean') throw invalid('faults', 'true or false', faults);
  if (nodes !== undefined) checkSize(nodes, 'nodes');
  if (placement !== 'block' && placement !== 'roundRobin')
    throw invalid('placement', "'block' or 'roundRobin'", placement);
  if (typeof timeout !== 'number' || !(timeout > 0))
    throw invalid('timeout', 'a positive number of milliseconds', timeout);
  checkRequirements(requires);
  const common = {
    nodes,
    placement,
    env: checkEnv('env', env),
    timeout: Math.min(timeout, MAX_TIMEOUT),
    requires,
    faults,
  };
  if (!Array.isArray(ranks))
    return [{ ...common, name, ranks: ranks === undefined ? ranks : checkSize(ranks, 'ranks') }];
  if (ranks.length === 0) throw invalid('ranks', 'a list of at least one count', ranks);
  return ranks.map((count) => ({
    ...common,
    name: `${name} (${checkSize(count, 'ranks')} ${count === 1 ? 'rank' : 'ranks'})`,
    ranks: count,
  }));
}

/** How many ranks to start for a test. */
export function ranksToStart({ ranks, nodes = 1, requires }: TestSpec): number {
  if (ranks) return ranks;
  let count = Math.min(Math.max(2, nodes, requires.minRanks ?? 1), requires.maxRanks || Infinity);
  while (requires.powerOfTwo && !isPowerOfTwo(count)) count++;
  return checkSize(count, 'requires.minRanks');
}

/** The test's changes to one rank's environment. */
export function envOfRank({ env, nodes, placement }: TestSpec, rank: number, size: number): NodeJS.ProcessEnv {
  return { ...env, ...(nodes && placeRank(rank, size, nodes, placement)) };
}
