// Generated calls through the public API, against the oracle. TEST_SEED draws other ones, and TEST_RUNS so many
// times more across nodes.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import fc from 'fast-check';
import { groupSync, launch } from 'tsccl';
import { DTYPES } from './support/oracle.js';
import {
  ACROSS_NODES,
  ALGORITHMS,
  anyCall,
  arrayCalls,
  COPIES,
  callsOf,
  HOSTS,
  numberCalls,
  operatorsFor,
  REDUCTIONS,
  setups,
  valueCalls,
} from './support/properties/arbitraries.js';
import { prepare, start } from './support/properties/operations.js';
import { withRanks } from './support/setups.js';

const SEED = Number(process.env.TEST_SEED ?? 1);
const RUNS = Number(process.env.TEST_RUNS ?? 1);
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

describe('across nodes', () => {
  const IMPLEMENTS = {
    DDA: WITH_RING,
    Ring: WITH_RING,
    Tree: ['allReduce'],
    PAT: ['reduceScatter', 'allGather'],
    Doubling: ['allReduce'],
    Hierarchical: WITH_RING,
    Chain: ['allReduce', 'reduce', 'reduceScatter'],
  };
  for (const [algorithm, operations] of Object.entries(IMPLEMENTS)) {
    test(`by ${algorithm}`, async ({ name }) => {
      const calls = sequences(callsOf(operations, DTYPES), 10);
      const used = new Set();
      const note = (_, comm) => comm.connectedAlgorithms.map((each) => used.add(each));
      // Hierarchical gathers and scatters only where a node has several ranks.
      const hosts = algorithm === 'Hierarchical' ? HOSTS.slice(1) : HOSTS;
      await holds(drawing(name, 3 * RUNS), fc.integer({ min: 4, max: 9 }), setups([{ algorithm }], hosts), calls, note);
      assert.deepEqual([...used], [algorithm]);
    });
  }

  for (const size of [2, 3, 5, 19]) {
    test(`any calls in a row on ${size} ranks`, ({ name }) => {
      const algorithms = size > 16 ? [ALGORITHMS.default, ALGORITHMS.deterministic] : ACROSS_NODES;
      return holds(
        drawing(name, (size > 5 ? 2 : 3) * RUNS),
        fc.constant(size),
        setups(algorithms, HOSTS),
        sequences(anyCall, 15),
      );
    });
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
    { ranks: 5, mode: 'process', spread: true, runs: 4 },
  ];
  for (const { ranks, mode, far, spread, runs = 8 } of jobs) {
    const where = far ? ', with arrays beyond the window' : spread ? ', across nodes' : '';
    test(`${ranks} ranks, each a ${mode}${where}`, async ({ name }) => {
      const sessions = fc.sample(
        fc.tuple(spread ? setups(ACROSS_NODES, HOSTS) : setups(), sequences(anyCall, 25)),
        drawing(name, runs),
      );
      assert.deepEqual(await launch(fixture, { ranks, mode, args: [sessions, { far }] }), Array(ranks).fill(runs * 25));
    });
  }
});
