import { generator } from '../test/support/oracle.js';

/** Random choices that are the same wherever the same numbers seed them. */
export function randomOf(...seeds) {
  const next = generator(seeds.reduce((mixed, seed) => generator(mixed + seed)(), 0));
  const below = (bound) => next() % bound;
  return { below, chance: (share) => next() < share * 2 ** 32, pick: (list) => list[below(list.length)] };
}
