import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import fc from 'fast-check';
import { ALL_PROTOCOLS, CANDIDATES, inlineBytes } from '../dist/algorithms/tuner.js';
import { TYPE_NAMED } from '../dist/kernels/table.js';
import { isReduction, Kind } from '../dist/plan/fingerprint.js';
import { Geometry } from '../dist/transports/geometry.js';
import { Ring } from '../dist/transports/layout.js';
import { check, upTo } from './support/checker/check.js';
import { FAULTS } from './support/checker/faults.js';

const MAX_RANKS = 33;

/** A seeded source of choices. */
function dice(seed) {
  const numbers = fc.sample(fc.noBias(fc.nat()), { seed, numRuns: 1021 });
  let next = 0;
  const below = (limit) => numbers[next++ % numbers.length] % limit;
  const pick = (choices) => choices[below(choices.length)];
  const shuffle = (items) =>
    [...items].reduceRight((rest, item) => rest.toSpliced(below(rest.length + 1), 0, item), []);
  return { below, pick, shuffle };
}

/** With a fixed order, the first rank runs as far ahead as it can, and the last moves only when no other can. */
const SCHEDULES = {
  ascending: (ranks) => () => ranks,
  descending(ranks) {
    const order = ranks.toReversed();
    return () => order;
  },
  shuffled(ranks, { shuffle }) {
    const order = shuffle(ranks);
    return () => order;
  },
  lockstep: (ranks) => () => {
    ranks.push(ranks.shift());
    return ranks;
  },
  random:
    (ranks, { below }) =>
    () => {
      ranks.unshift(...ranks.splice(below(ranks.length), 1));
      return ranks;
    },
};

/** The length of a block, given that of a chunk. */
const LENGTHS = {
  zero: () => 0,
  short: (_, { below }) => 1 + below(12),
  uneven: (chunk, { below, pick }) => pick([0, 1, below(chunk), below(chunk), chunk, chunk + 1]),
  chunks: (chunk, { below }) => chunk + 1 + below(chunk + 2),
  // Enough to go round the mailboxes and the slots within one call.
  long: (chunk, { below }) => (Ring.Depth + 2) * chunk + below(8 * chunk),
};

/** Whether an array is one that peers can reach. */
const SHARING = { staged: () => false, lent: () => true, mixed: ({ pick }) => pick([false, true]) };

/** Accumulators as wide as the elements, and 2 and 4 times as wide. */
const ARITHMETICS = [
  ['float32', 'sum'],
  ['float64', 'sum'],
  ['float16', 'sum'],
  ['int8', 'avg'],
  ['int64', 'avg'],
];

const ALGORITHMS = Object.entries(CANDIDATES).flatMap(([kind, candidates]) =>
  Object.entries(candidates).map(([name, algorithm]) => ({ kind: Number(kind), name, algorithm })),
);

function callOf({ kind, name, algorithm }, length, sharing, { size, collectivePool }, random) {
  const { pick, below } = random;
  const [dtype, op] = pick(ARITHMETICS);
  const protocols = pick([ALL_PROTOCOLS, ALL_PROTOCOLS, ['Simple'], ['Simple'], ['LL', 'Simple'], ['LL'], ['LL128']]);
  const chunkBytes = protocols.includes('Simple') ? collectivePool.slotBytes : inlineBytes(protocols);
  const block = () => LENGTHS[length](chunkBytes / TYPE_NAMED[dtype].bytes, random);
  const lengths = upTo(size).map(() => upTo(size).map(block));
  const sliced = name === 'twoShot' || (name === 'ring' && kind === Kind.AllReduce);
  const scales = isReduction(kind) && op === 'sum' && below(4) === 0;
  const buffers = upTo(size).map(() => ({
    inPlace: pick([false, true]),
    sharedInput: SHARING[sharing](random),
    sharedOutput: SHARING[sharing](random),
    scaled: scales && pick([false, true]),
  }));
  const count = sliced ? lengths[0].reduce((total, each) => total + each) : lengths[0][0];
  const root = pick([0, size - 1, below(size), below(size)]);
  // The tuner has no choice of algorithm when lengths are learned on arrival.
  const auto = name === 'oneShot' && pick([false, true]);
  return {
    kind,
    name,
    algorithm,
    dtype,
    op,
    protocols,
    root,
    count,
    lengths,
    auto,
    buffers,
    inRankOrder: name !== 'ring',
  };
}

/** Checks every algorithm at these lengths, in a seeded order on one communicator. */
function checkAll(size, lengths, seed) {
  const random = dice(seed);
  const geometry = new Geometry(size, random.pick([1, 1, 2, 3]), random.pick([undefined, undefined, 4096]));
  const withoutP2p = random.pick([[], [], [], [random.below(size)]]);
  const calls = ALGORITHMS.filter(({ name }) => size > 1 || name !== 'ring').flatMap((algorithm) =>
    lengths.map((length) => callOf(algorithm, length, random.pick(Object.keys(SHARING)), geometry, random)),
  );
  check({
    geometry,
    direct: (a, b) => !withoutP2p.includes(a) && !withoutP2p.includes(b),
    schedule: random.pick(Object.values(SCHEDULES))(upTo(size), random),
    calls: random.shuffle(calls),
  });
}

describe('every algorithm is right', () => {
  for (let size = 1; size <= MAX_RANKS; size++) {
    test(`on ${size} ranks`, () => {
      checkAll(size, [size % 2 === 0 ? 'zero' : 'short', 'uneven', 'chunks'], size);
      // The work grows with the square of the size, so the smaller ones can afford many more draws.
      const draws = Math.min(6, Math.floor(64 / size ** 2));
      for (let draw = 1; draw <= draws; draw++) checkAll(size, Object.keys(LENGTHS), 100 * draw + size);
    });
  }

  test('when one call is repeated, so that the ranks that only send run ahead', () => {
    for (const [index, algorithm] of ALGORITHMS.entries()) {
      for (const [name, schedule] of Object.entries(SCHEDULES)) {
        const random = dice(index * 100 + name.length);
        const geometry = new Geometry(2 + random.below(3), 1);
        const call = callOf(algorithm, random.pick(['short', 'uneven']), 'mixed', geometry, random);
        const calls = new Array(2 * Ring.Depth + 1).fill(call);
        check({ geometry, direct: () => true, schedule: schedule(upTo(geometry.size), random), calls });
      }
    }
  });
});

describe('the checker rejects a plan', () => {
  for (const [property, faults] of Object.entries(FAULTS)) {
    for (const [fault, { size = 4, lentInPlace = false, ...given }, spoil] of faults) {
      test(`for ${property}, when ${fault}`, () => {
        const geometry = new Geometry(size, 1);
        const { slots, slotBytes } = geometry.collectivePool;
        // Each rank's slice of so many float32 is more than its slots hold.
        const count = (size * (slots + 2) * slotBytes) / 4;
        const lengths = Array(size).fill(Array(size).fill(count / size));
        const buffers = Array(size).fill({ inPlace: lentInPlace, sharedInput: lentInPlace, sharedOutput: lentInPlace });
        const sound = {
          dtype: 'float32',
          op: 'sum',
          protocols: ALL_PROTOCOLS,
          root: 0,
          count,
          lengths,
          buffers,
          ...given,
        };
        const broken = { ...sound, algorithm: (problem) => spoil(sound.algorithm(problem), problem) };
        for (const schedule of Object.values(SCHEDULES)) {
          const run = (call) =>
            check({ geometry, direct: () => true, schedule: schedule(upTo(size), dice(1)), calls: [call] });
          run(sound);
          assert.throws(() => run(broken), { property });
        }
      });
    }
  }
});
