import { randomOf } from './random.js';

/** What each fault is drawn from. A `pause` ends by itself; a `freeze` lasts until the others have timed out. */
const ENDINGS = ['kill', 'kill', 'kill', 'exit', 'crash'];
const HARMS = [...ENDINGS, ...ENDINGS, ...ENDINGS, ...Array(13).fill('abort'), ...Array(7).fill('pause'), 'freeze'];

export const isFatal = (kind) => ENDINGS.includes(kind);

/** It leaves and rejoins, but never ends, so that what it leaks adds up. */
export const VETERAN = 1;

/** How many rounds hold this many faults. Replacements that are killed as they join come on top. */
export function roundsFor(session, faults) {
  let rounds = 0;
  for (let planned = 0; planned < faults; ) planned += planOf({ ...session, rounds: 1 }, ++rounds).second ? 2 : 1;
  return rounds;
}

/** One round: so many operations, a fault, and perhaps a second during the recovery. Victims are the launcher's ranks. */
export function planOf({ seed, ranks, rounds, operations, configs }, round) {
  const random = randomOf(seed, round);
  const kind = random.pick(HARMS);
  const everyone = [...Array(ranks).keys()];
  const mortals = everyone.filter((rank) => rank !== VETERAN);
  const victim = random.pick(isFatal(kind) ? mortals : everyone);
  const second = {
    victim: random.pick(mortals.filter((rank) => rank !== victim)),
    during: random.pick(['shrink', 'grow']),
  };
  return {
    random,
    kind,
    victim,
    second: random.chance(0.2) && kind !== 'pause' ? second : undefined,
    calm: random.below(Math.ceil((2 * operations) / rounds) + 1),
    // Some rounds run on a child, with other algorithms and protocols.
    config: random.chance(0.3) ? random.pick(configs) : undefined,
    // What the fault interrupts.
    storm: random.pick([{ variety: 0 }, { variety: 0, long: true }, { variety: 1 }]),
  };
}
