// Generated calls through the public API, against the oracle. TEST_SEED draws other ones.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import fc from 'fast-check';
import { groupSync, launch } from 'tsccl';
import { DTYPES } from './support/oracle.js';
import {
  ALGORITHMS,
  anyCall,
  arrayCalls,
  COPIES,
  numberCalls,
  operatorsFor,
  REDUCTIONS,
  setups,
  valueCalls,
} from './support/properties/arbitraries.js';
import { prepare, start } from './support/properties/operations.js';
import { withRanks } from './support/setups.js';

const SEED = Number(process.env.TEST_SEED ?? 1);
const WITH_RING = ['allReduce', 'reduce', 'reduceScatter', 'broadcast', 'allGather'];

/** Each test has a seed of its own, which does not depend on which others run. Small cases are not favoured. */
function drawing(name, numRuns) {
  const seed = [...name].reduce((hash, letter) => (Math.imul(hash, 31) + letter.charCodeAt(0)) | 0, SEED);
  return { seed, numRuns, unbiased: true };
}

const sequences = (calls, length) => fc.array(calls, { minLength: length, maxLength: length });
const sizes = (min) => fc.oneof(fc.integer({ min, max: 4 }), fc.integer({ min, max: 9 }));

async function perform(comms, setup, call) {
  const parts = comms.map((comm) => prepare(comm, setup, call));
  const started = [];
  const startAll = () => {
    // Any rank may be the first to call.
    for (let index = 0; index < comms.length; index++) {
      const rank = (call.seed + index) % comms.length;
      started[rank] = Promise.all(start(comms[rank], parts[rank].calls));
      // A group throws its first failure before these are awaited.
      started[rank].catch(() => {});
    }
  };
  if (call.form === 'blocking') groupSync(startAll);
  else startAll();
  for (const [rank, results] of (await Promise.all(started)).entries()) parts[rank].verify(results);
}

/** Asserts that calls made one after another on ranks in this thread are right. `note` hears of each that was. */
function holds(parameters, size, setup, calls, note = () => {}) {
  const property = fc.asyncProperty(size, setup, calls, (size, setup, calls) =>
    withRanks(size, setup, async (comms) => {
      for (const call of calls) {
        await perform(comms, setup, call);
        note(call, comms[0]);
      }
    }),
  );
  return fc.assert(property, parameters);
}

describe('every type and operator', () => {
  for (const operation of [...REDUCTIONS, ...COPIES]) {
    const tuned = WITH_RING.includes(operation);
    for (const algorithm of tuned ? ['DDA', 'Ring'] : ['DDA']) {
      test(tuned ? `${operation} by ${algorithm}` : operation, async ({ name }) => {
        const reached = new Set();
        const note = ({ dtype, op }, comm) => {
          if (!tuned || comm.connectedAlgorithms.includes(algorithm)) reached.add(`${dtype} ${op}`);
        };
        for (const dtype of DTYPES) {
          const operators = operatorsFor(operation, dtype);
          const calls = (operators.length > 1 ? operators : Array(3).fill(undefined)).map((op) =>
            arrayCalls(operation, dtype, op, { filled: true }),
          );
          // A ring passes accumulators on only from three ranks up.
          const size = sizes(algorithm === 'Ring' ? 3 : 2);
          await holds(drawing(name + dtype, 2), size, setups([ALGORITHMS[algorithm]]), fc.tuple(...calls), note);
        }
        // 8 integer types with 8 operators, and 6 floats with 5; an exclusive scan has no average.
        const combinations = COPIES.includes(operation) ? 14 : 94 - (operation === 'exclusiveScan' ? 14 : 0);
        assert.equal(reached.size, combinations);
      });
    }
  }
});

describe('in one thread', () => {
  test('numbers and bigints', ({ name }) => holds(drawing(name, 30), sizes(1), setups(), sequences(numberCalls, 8)));

  test('values', ({ name }) => holds(drawing(name, 30), sizes(1), setups(), sequences(valueCalls, 6)));

  for (const size of [1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 33]) {
    test(`any calls in a row on ${size} ranks`, ({ name }) =>
      holds(drawing(name, Math.ceil(40 / Math.max(size, 2))), fc.constant(size), setups(), sequences(anyCall, 12)));
  }
});

describe('on ranks that run at once', () => {
  const fixture = new URL('./fixtures/properties.js', import.meta.url);
  const jobs = [
    { ranks: 2, mode: 'process' },
    { ranks: 5, mode: 'process' },
    { ranks: 2, mode: 'thread' },
    { ranks: 3, mode: 'thread' },
    { ranks: 3, mode: 'process', far: true },
  ];
  for (const { ranks, mode, far } of jobs) {
    test(`${ranks} ranks, each a ${mode}${far ? ', with arrays beyond the window' : ''}`, async ({ name }) => {
      const sessions = fc.sample(fc.tuple(setups(), sequences(anyCall, 25)), drawing(name, 8));
      assert.deepEqual(await launch(fixture, { ranks, mode, args: [sessions, { far }] }), Array(ranks).fill(8 * 25));
    });
  }
});
