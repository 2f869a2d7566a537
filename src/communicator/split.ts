// The exchange by which a communicator's ranks find their children.
import type { Joined } from '../bootstrap/join.js';
import { type Config, checkAgreement, resolveSettings, type Settings } from '../config/settings.js';
import { invalid } from '../errors/invalid.js';
import { Kind } from '../plan/fingerprint.js';
import { checkOptions } from './arguments.js';
import { gathering } from './blocks.js';
import type { Context } from './context.js';
import { callAsync } from './dispatch.js';
import { Role } from './planner.js';
import type { CallOptions } from './types.js';
import type { Membership } from './weave.js';

export interface SplitOptions extends Pick<CallOptions, 'timeout' | 'signal'> {
  /** Ranks that give the same whole number form a child. `null` takes part, but joins none. */
  color: number | null;
  /** Orders the ranks of a child; ties keep their order in the parent. */
  key?: number;
  /** Merges over the parent's. */
  config?: Config;
}

/** `agreed` has the values of the settings that ranks must share, a line each. */
type Card = [color: number | null, key: number, region: number, p2p: boolean, shm: boolean, agreed: string];

/** A card travels as JSON padded to a fixed length, which is several times as quick as a value of any length. */
const CARD_BYTES = 768;

export interface Child {
  readonly membership: Membership;
  readonly settings: Settings;
  readonly parentRanks: (number | null)[];
}

/** The first communicator of an endpoint. */
export function childOf({ endpoint, terms }: Joined, settings: Settings): Child {
  const membership = { endpoint, members: [...terms.keys()], offers: terms, regions: terms.map(() => 0) };
  return { membership, settings, parentRanks: terms.map(({ grows }, rank) => (grows ? rank : null)) };
}

/** Resolves with this rank's child, or null if it joins none. */
export async function findChild(parent: Context, options: SplitOptions): Promise<Child | null> {
  let settings = parent.settings;
  const prepare = () => {
    if (typeof options !== 'object' || options === null)
      throw invalid('options', 'an object such as { color }', options);
    const { color, key = parent.rank, config, ...limits } = options;
    if (color !== null && !Number.isSafeInteger(color)) throw invalid('color', 'a whole number or null', color);
    if (!Number.isFinite(key)) throw invalid('key', 'a number', key);
    settings = resolveSettings(config, parent.settings);
    const agreed = Object.values(settings.agreed).join('\n');
    const card: Card = [color, key, parent.endpoint.proposeRegion(), settings.p2p, settings.shm, agreed];
    return gathering(parent, Kind.Split, Buffer.from(JSON.stringify(card).padEnd(CARD_BYTES)), checkOptions(limits, 0));
  };
  const all = await callAsync<Buffer>(parent, Role.Collective, prepare, undefined, undefined);
  const cards = parent.members.map(
    (_, rank): Card => JSON.parse(all.toString('latin1', rank * CARD_BYTES, (rank + 1) * CARD_BYTES)),
  );

  const [color, , , , , agreed] = cards[parent.rank];
  if (color === null) return null;
  const parentRanks = [...cards.keys()]
    .filter((rank) => cards[rank][0] === color)
    .sort((a, b) => cards[a][1] - cards[b][1]);
  const own = parentRanks.map((rank) => cards[rank]);
  if (own.some((card) => card[5] !== agreed)) {
    const names = Object.keys(settings.agreed);
    checkAgreement(
      own.map((card) => Object.fromEntries(card[5].split('\n').map((value, line) => [names[line], value]))),
    );
  }
  const offers = own.map(([, , , p2p, shm]) => ({ p2p, shm }));
  const members = parentRanks.map((rank) => parent.members[rank]);
  const regions = own.map(([, , region]) => region);
  return { membership: { endpoint: parent.endpoint, members, offers, regions }, settings, parentRanks };
}
