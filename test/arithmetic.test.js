// The promises about arithmetic that depend on the algorithm, with the answers written out.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { launch } from 'tsccl';
import { twoRuns } from './fixtures/cancellation.js';
import { arrayOf, assertSame, DTYPES, fromValues } from './support/oracle.js';
import { repeat } from './support/properties/arrays.js';
import { withRanks } from './support/setups.js';

const FLOATS = DTYPES.filter((dtype) => dtype.includes('float'));

/** Vectors of every type, and a tail that is left over from all of them. */
const SHORT = 67;

const WAYS = {
  'one-shot DDA': { config: { algorithm: 'OneShot' } },
  'two-shot DDA': { config: { algorithm: 'TwoShot' }, length: 1087 },
  Ring: { config: { algorithm: 'Ring' } },
  'Ring in many chunks': { config: { algorithm: 'Ring' }, env: { NCCL_BUFFSIZE: '4096' }, length: 5003 },
  'Ring with LL': { config: { algorithm: 'Ring', protocol: 'LL' }, length: 331 },
  'Tree across nodes': { config: { algorithm: 'Tree' }, hosts: [0, 1, 1, 2] },
  'Doubling across nodes': { config: { algorithm: 'Doubling' }, hosts: [0, 1, 2, 3, 4] },
  'Hierarchical across nodes': { config: { algorithm: 'Hierarchical' }, hosts: [0, 1] },
  'Chain across nodes': { config: { algorithm: 'Chain' }, hosts: [0, 1] },
};

/** Each reduces one array a rank, and gives every result that covers all the ranks. */
const REDUCTIONS = {
  allReduce: (comms, call) => Promise.all(comms.map((comm) => call(comm, 'allReduce'))),
  async reduce(comms, call) {
    const results = [];
    for (const root of comms.keys())
      results.push((await Promise.all(comms.map((comm) => call(comm, 'reduce', { root }))))[root]);
    return results;
  },
  scan: async (comms, call) => (await Promise.all(comms.map((comm) => call(comm, 'scan')))).slice(-1),
  reduceScatter: (comms, call) => Promise.all(comms.map((comm) => call(comm, 'reduceScatter'))),
};

/**
 * Asserts what comes of reducing `terms`, one from each rank, at every index of an array. Each rank has each term in
 * turn. With `background`, each of a few indexes has the terms in turn, and the others hold that value on every rank.
 */
function assertReduces(way, dtype, terms, answers, background) {
  const size = terms.length;
  return withRanks(size, way, async (comms) => {
    const length = way.length ?? SHORT;
    const arrayWith = (value, index) => {
      const array = new (arrayOf(dtype))(length).fill(fromValues(dtype, [background ?? value])[0]);
      array[index] = fromValues(dtype, [value])[0];
      return array;
    };
    const indexes = background === undefined ? [0] : [1, length >> 1, length - 1];
    for (const [op, answer] of Object.entries(answers)) {
      for (let turn = 0; turn < size; turn++) {
        for (const index of indexes) {
          const call = (comm, method, options) => {
            const array = arrayWith(terms[(comm.rank + turn) % size], index);
            const data = method === 'reduceScatter' ? repeat(array, new array.constructor(size * length)) : array;
            return comm[method](data, { op, dtype, ...options });
          };
          for (const [name, reduction] of Object.entries(REDUCTIONS)) {
            const label = `${name} ${op} of ${dtype} ${terms}, turned by ${turn}`;
            for (const result of await reduction(comms, call))
              assertSame(dtype, result, arrayWith(answer, index), label);
          }
        }
      }
    }
  });
}

for (const [name, way] of Object.entries(WAYS)) {
  describe(name, () => {
    // The kernels are the same on any path, so one type will do for the slower ways across nodes.
    const floats = way.hosts ? ['float16'] : FLOATS;

    test('NaN wins in min and max, on any rank and at any index', async () => {
      for (const dtype of floats) await assertReduces(way, dtype, [NaN, -2, 3], { min: NaN, max: NaN }, 1);
    });

    test('-0 is below +0, on any rank and at any index', async () => {
      for (const dtype of floats) {
        await assertReduces(way, dtype, [-0, 0, 0], { min: -0, max: 0 }, 0);
        await assertReduces(way, dtype, [0, -0, -0], { min: -0, max: 0 }, -0);
      }
    });

    test('an integer average is truncated toward zero', async () => {
      await assertReduces(way, 'int32', [1, 2, 4], { avg: 2 });
      await assertReduces(way, 'int32', [-1, -2, -4], { avg: -2 });
    });

    test('an integer average neither wraps nor passes through a double', async () => {
      await assertReduces(way, 'int8', Array(4).fill(100), { avg: 100, sum: -112 });
      await assertReduces(way, 'int64', Array(3).fill(2n ** 53n + 1n), { avg: 2n ** 53n + 1n });
      await assertReduces(way, 'int64', Array(3).fill(-(2n ** 63n)), { avg: -(2n ** 63n) });
      await assertReduces(way, 'uint64', [2n ** 64n - 1n, 2n ** 64n - 1n, 2n ** 64n - 2n], { avg: 2n ** 64n - 2n });
    });

    test('a float16 average neither overflows nor underflows', async () => {
      await assertReduces(way, 'float16', Array(4).fill(60000), { avg: 60000, sum: Infinity });
      await assertReduces(way, 'float16', Array(10).fill(65504), { avg: 65504 });
      await assertReduces(way, 'float16', Array(4).fill(2 ** -24), { avg: 2 ** -24 });
    });

    test('a bfloat16 sum rounds once', () => assertReduces(way, 'bfloat16', [256, 1, 1, 1, 1], { sum: 260 }));
  });
}

describe('a sum that depends on its order', () => {
  const CONFIGS = [{}, { algorithm: 'Ring' }, { algorithm: 'Ring', deterministic: true }];
  const SETUPS = CONFIGS.flatMap((config) => [{ config }, { config, env: { NCCL_P2P_DISABLE: '1' } }]);
  const fixture = new URL('./fixtures/cancellation.js', import.meta.url);

  /** The sums with each setup, as the first to report had them. */
  const first = [];

  function assertAgree(index, runsByRank) {
    const { config } = SETUPS[index];
    first[index] ??= runsByRank[0][0];
    for (const sums of runsByRank.flat()) assert.deepEqual(sums, first[index], JSON.stringify(SETUPS[index]));
    const found = [...new Set(first[index])].sort();
    // In rank order the first 1 is lost and the second is not. A ring starts each slice elsewhere, and shows it.
    if (config.deterministic) assert.deepEqual(found, [1]);
    else if (config.algorithm === 'Ring') assert.deepEqual(found, [0, 1]);
    else
      assert.ok(
        found.every((sum) => [0, 1, 2].includes(sum)),
        `${found}`,
      );
  }

  test('is the same on every rank and in every run, in one thread', async () => {
    for (const [index, setup] of SETUPS.entries()) {
      assertAgree(index, await withRanks(4, setup, (comms) => Promise.all(comms.map((comm) => twoRuns(comm, false)))));
    }
  });

  test('is in rank order across nodes if deterministic, with too many ranks to go straight to each other', async () => {
    const setup = { config: { deterministic: true, algorithm: 'Tree' }, hosts: [0, 1, 2, 0, 3] };
    const terms = Array.from({ length: 17 }, (_, rank) => Math.fround((rank % 2 ? 1e-3 : 1e4) * Math.sin(rank + 1)));
    const wanted = terms.reduce((sum, term) => Math.fround(sum + term));
    assert.notEqual(
      wanted,
      terms.reduceRight((sum, term) => Math.fround(sum + term)),
    );
    await withRanks(terms.length, setup, async (comms) => {
      const call = (comm, method, options) => comm[method](new Float32Array(17 * 5000).fill(terms[comm.rank]), options);
      for (const [name, reduction] of Object.entries(REDUCTIONS)) {
        for (const result of await reduction(comms, call)) assert.deepEqual(new Set(result), new Set([wanted]), name);
      }
      assert.deepEqual(comms[0].connectedAlgorithms, ['Chain']);
    });
  });

  for (const mode of ['thread', 'process']) {
    test(`is the same again with each rank a ${mode}`, async () => {
      const results = await launch(fixture, { ranks: 4, mode, args: [SETUPS] });
      for (const index of SETUPS.keys())
        assertAgree(
          index,
          results.map((bySetup) => bySetup[index]),
        );
    });
  }
});
