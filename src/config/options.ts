import { CollectiveError } from '../errors/collective-error.js';
import { invalid } from '../errors/invalid.js';
import { SETTING_LIST, type Setting, type Values } from './table.js';

/** A `Device` of `tsccl/gpu`, its index, or `'local'` for the one that `localRank` numbers, counting round. */
export type DeviceChoice = { readonly index: number } | number | 'local';

/** What a caller's config sets. */
export interface Given extends Partial<Values> {
  device?: number | 'local' | undefined;
}

/** The settings that a caller can give a communicator. Environment variables and conf files override them. */
export interface Config {
  /** A label for the communicator in logs. */
  name?: string | undefined;
  /** Milliseconds to wait for other ranks, or `Infinity`. Default: 10 minutes for an operation, 2 for `init`. */
  timeout?: number | undefined;
  /** Reduce in rank order, so that the bits are those of a plain loop. Overrides `algorithm`. Default: false. */
  deterministic?: boolean | 0 | 1 | undefined;
  /** The fewest channels to use. Default: 1. */
  minCTAs?: number | undefined;
  /** The most channels to use. Default: 32. */
  maxCTAs?: number | undefined;
  /** The traffic class of network sockets, from 0 to 255. Ranks on one machine have none. */
  trafficClass?: number | undefined;
  /** Make each collective wait for this rank's previous one, on any communicator. Default: false. */
  launchOrderImplicit?: boolean | 0 | 1 | undefined;
  /** The algorithms allowed, written as for `NCCL_ALGO`: `'Ring'`, `'^DDA'`, `'Ring;allReduce:DDA'`. */
  algorithm?: string | undefined;
  /** The protocols allowed, written as for `NCCL_PROTO`: `'Simple'`, `'LL,Simple'`, `'^LL128'`. */
  protocol?: string | undefined;
  /** Lets operations take `DeviceArray`s. Every rank has one, or none does. `null` keeps a child from inheriting it. */
  device?: DeviceChoice | null | undefined;
}

/** A communicator's {@link Config} after defaults, variables and limits have been applied. */
export interface ResolvedConfig {
  readonly name: string | undefined;
  readonly timeout: number;
  readonly deterministic: boolean;
  readonly minCTAs: number;
  readonly maxCTAs: number;
  readonly trafficClass: number | undefined;
  readonly launchOrderImplicit: boolean;
  readonly algorithm: string | undefined;
  readonly protocol: string | undefined;
  readonly device: number | 'local' | undefined;
}

const OPTIONS = new Map<string, Setting<unknown>['option']>(
  SETTING_LIST.filter(([, { option }]) => option).map(([key, { option }]) => [key, option]),
);

const KEYS = [...OPTIONS.keys(), 'device'];

/** The pairs of adjacent letters in a name, whatever its case and punctuation. */
function letterPairs(name: string): string[] {
  const letters = name.toLowerCase().replace(/^[nr]ccl|^tsccl|[^a-z]/g, '');
  return [...letters.slice(1)].map((letter, index) => letters[index] + letter);
}

/** The config keys most like `key`, if any is much like it. */
function nearestKeys(key: string): string[] {
  const pairs = letterPairs(key);
  const scored = KEYS.map((name) => {
    const others = letterPairs(name);
    const shared = pairs.filter((pair) => others.includes(pair)).length;
    return { name, score: (2 * shared) / (pairs.length + others.length) };
  });
  const best = Math.max(0.4, ...scored.map(({ score }) => score));
  return scored.filter(({ score }) => score === best).map(({ name }) => name);
}

function unknownKey(key: string): CollectiveError {
  const nearest = nearestKeys(key).map((name) => `\`${name}\``);
  const hint = nearest.length > 0 ? ` Did you mean ${nearest.join(' or ')}?` : '';
  const keys = KEYS.join(', ');
  return new CollectiveError('InvalidArgument', `\`${key}\` is not a config key.${hint} The keys are ${keys}`);
}

export function parseDevice(value: unknown, name: string): number | 'local' {
  const choice = typeof value === 'object' && value !== null && 'index' in value ? value.index : value;
  if (choice === 'local' || (Number.isInteger(choice) && (choice as number) >= 0)) return choice as number | 'local';
  throw invalid(name, "a Device, the index of one, or 'local'", value);
}

/** Checks a caller's config, and gives the settings that it sets. */
export function parseConfig(config: unknown): Given {
  if (config === undefined || config === null) return {};
  if (Object.prototype.toString.call(config) !== '[object Object]') throw invalid('config', 'an object', config);
  const parsed: Record<string, unknown> = {};
  for (const [key, value] of Object.entries(config)) {
    if (value === undefined) continue;
    if (key === 'device') {
      parsed.device = value === null ? undefined : parseDevice(value, key);
      continue;
    }
    const grammar = OPTIONS.get(key)?.grammar;
    if (!grammar) throw unknownKey(key);
    parsed[key] = grammar.parse(value, (problem) => {
      throw invalid(key, problem ? `${grammar.expected} (${problem})` : grammar.expected, value);
    });
  }
  const given: Given = parsed;
  if (given.minCTAs && given.maxCTAs && given.minCTAs > given.maxCTAs) {
    throw invalid('minCTAs', `at most \`maxCTAs\`, which is ${given.maxCTAs}`, given.minCTAs);
  }
  return given;
}
