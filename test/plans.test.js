import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import fc from 'fast-check';
import { CANDIDATES } from '../dist/algorithms/candidates.js';
import { upTo } from '../dist/algorithms/problem.js';
import { inlineBytes } from '../dist/algorithms/protocols.js';
import { PROTOCOLS } from '../dist/config/selection.js';
import { TYPE_NAMED } from '../dist/kernels/table.js';
import { isReduction, Kind } from '../dist/plan/fingerprint.js';
import { MAX_DIRECT_RANKS } from '../dist/transports/geometry.js';
import { Ring } from '../dist/transports/layout.js';
import { check } from './support/checker/check.js';
import { FAULTS } from './support/checker/faults.js';
import { blocks, geometryOf, PLACEMENTS } from './support/placements.js';

const MAX_RANKS = 33;
/** Runs every algorithm at several lengths on every placement, which takes minutes. */
const EXHAUSTIVE = process.env.TEST_EXHAUSTIVE === '1';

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
  candidates.map(({ variant, algorithm }) => ({
    kind: Number(kind),
    name: variant,
    algorithm,
    sole: candidates.length === 1,
  })),
);
/** Those whose steps depend on how many ranks each node has. The others only follow the order of the nodes. */
const IN_LANES = ALGORITHMS.filter(
  ({ kind, name }) => kind !== Kind.Split && ['Tree', 'Doubling', 'Hierarchical'].includes(name),
);
const IN_RANK_ORDER = ['OneShot', 'TwoShot', 'Chain'];

function callOf({ kind, name, algorithm }, length, sharing, { size, local, collectivePool }, random) {
  const { pick, below } = random;
  const [dtype, op] = pick(ARITHMETICS);
  const protocols = pick([PROTOCOLS, PROTOCOLS, ['Simple'], ['Simple'], ['LL', 'Simple'], ['LL'], ['LL128']]);
  const chunkBytes = protocols.includes('Simple') ? collectivePool.slotBytes : inlineBytes(protocols);
  const block = () => LENGTHS[length](chunkBytes / TYPE_NAMED[dtype].bytes, random);
  const lengths = upTo(kind === Kind.AllToAll ? size : 1).map(() => upTo(size).map(block));
  const sliced = name === 'TwoShot' || (['Ring', 'Hierarchical'].includes(name) && kind === Kind.AllReduce);
  const takesLists = kind === Kind.AllReduce || kind === Kind.Broadcast;
  const scales = isReduction(kind) && op === 'sum' && below(4) === 0;
  const buffers = upTo(size).map(() => ({
    inPlace: pick([false, true]),
    sharedInput: SHARING[sharing](random),
    sharedOutput: SHARING[sharing](random),
    scaled: scales && pick([false, true]),
    listed: takesLists && below(4) === 0,
  }));
  // Enough for a block in every slice, or in both trees of every lane.
  const parts = sliced ? size : IN_RANK_ORDER.includes(name) ? 1 : pick([1, Math.min(size, 2 * local)]);
  const count = lengths[0].slice(0, parts).reduce((total, each) => total + each);
  const root = pick([0, size - 1, below(size), below(size)]);
  // The tuner has no choice of algorithm when lengths are learned on arrival.
  const auto = name === 'OneShot' && pick([false, true]);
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
    inRankOrder: IN_RANK_ORDER.includes(name),
  };
}

/** One rank needs no algorithm, and many across nodes go straight to each other only if they have to. */
function mayRun({ name, sole }, nodes, size) {
  if (name === 'OneShot' && (sole || size === 1)) return true;
  return name.endsWith('Shot') ? size > 1 && (nodes.length === 1 || size <= MAX_DIRECT_RANKS) : size > 1;
}

/** Checks the algorithms at these lengths, in a seeded order on one communicator. */
function checkAll(algorithms, nodes, lengths, seed) {
  const random = dice(seed);
  const size = nodes.flat().length;
  const geometry = geometryOf(nodes, random.pick([1, 1, 2, 3]), random.pick([undefined, undefined, 4096]));
  const withoutP2p = random.pick([[], [], [], [random.below(size)]]);
  const calls = algorithms
    .filter((algorithm) => mayRun(algorithm, nodes, size))
    .flatMap((algorithm) =>
      lengths.map((length) => callOf(algorithm, length, random.pick(Object.keys(SHARING)), geometry, random)),
    );
  check({
    geometry,
    nodes,
    direct: (a, b) => !withoutP2p.includes(a) && !withoutP2p.includes(b),
    schedule: random.pick(Object.values(SCHEDULES))(upTo(size), random),
    calls: random.shuffle(calls),
  });
}

describe('every algorithm is right', () => {
  for (let size = 1; size <= MAX_RANKS; size++) {
    test(`on ${size} ranks`, () => {
      // The work grows with the square of the size, so the larger ones take the lengths and the placements in turn.
      for (const [index, place] of Object.values(PLACEMENTS).entries()) {
        const everything = EXHAUSTIVE || size <= 12 || index === 0 || index === 1 + (size % 4);
        const inTurn = ['short', 'uneven', 'zero', 'chunks', 'uneven'][(size + index) % 5];
        const lengths =
          size <= (EXHAUSTIVE ? 12 : 4) ? Object.keys(LENGTHS) : EXHAUSTIVE ? ['short', 'uneven', 'chunks'] : [inTurn];
        checkAll(everything ? ALGORITHMS : IN_LANES, place(size), lengths, size + 40 * index);
      }
    });
  }

  for (const [nodes, ranks] of EXHAUSTIVE
    ? [
        [16, 4],
        [9, 5],
        [10, 8],
        [5, 9],
        [4, 16],
        [3, 20],
        [70, 1],
      ]
    : [
        [9, 5],
        [3, 17],
      ]) {
    test(`on ${nodes} nodes of ${ranks} ranks, whose lanes take most of the slots`, () => {
      checkAll(IN_LANES, blocks(nodes, ranks), ['chunks'], nodes);
    });
  }

  test('when one call is repeated, so that the ranks that only send run ahead', () => {
    for (const [index, algorithm] of ALGORITHMS.entries()) {
      for (const [name, schedule] of Object.entries(SCHEDULES)) {
        const random = dice(index * 100 + name.length);
        const nodes = random.pick(Object.values(PLACEMENTS))(2 + random.below(3));
        const geometry = geometryOf(nodes, 1);
        const call = callOf(algorithm, random.pick(['short', 'uneven']), 'mixed', geometry, random);
        const calls = new Array(2 * Ring.Depth + 1).fill(call);
        check({ geometry, nodes, direct: () => true, schedule: schedule(upTo(geometry.size), random), calls });
      }
    }
  });
});

describe('the checker rejects a plan', () => {
  for (const [property, faults] of Object.entries(FAULTS)) {
    for (const [fault, { size = 4, nodes = [upTo(size)], arrays = {}, chunks, ...given }, spoil] of faults) {
      test(`for ${property}, when ${fault}`, () => {
        const geometry = geometryOf(nodes, 1);
        const { slots, slotBytes } = geometry.collectivePool;
        // Unless `chunks` says, each rank's slice of so many float32 is more than its slots hold.
        const count = size * Math.floor(((chunks ?? slots + 2) * slotBytes) / 4);
        const lengths = Array(size).fill(Array(size).fill(count / size));
        const buffers = Array(size).fill(arrays);
        const sound = {
          dtype: 'float32',
          op: 'sum',
          protocols: PROTOCOLS,
          root: 0,
          count,
          lengths,
          buffers,
          ...given,
        };
        const broken = { ...sound, algorithm: (problem) => spoil(sound.algorithm(problem), problem) };
        for (const schedule of Object.values(SCHEDULES)) {
          const run = (call) =>
            check({ geometry, nodes, direct: () => true, schedule: schedule(upTo(size), dice(1)), calls: [call] });
          run(sound);
          assert.throws(() => run(broken), { property });
        }
      });
    }
  }
});
