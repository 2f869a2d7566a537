// The operations of a soak. Each is checked against the oracle, on every rank where it succeeds.
import assert from 'node:assert/strict';
import { assertSame, DTYPES, operatorsOf, randomArray, reduceOracle } from '../test/support/oracle.js';
import { haveSameBytes, repeat } from '../test/support/properties/arrays.js';
import { perform } from '../test/support/properties/operations.js';

/** The outputs of operations that failed, and what they held then. */
const abandoned = [];

/** A short all-reduce and its answer. These are worked out once, so that a new rank is soon up to speed. */
export function drawSum(random, ranks) {
  const dtype = random.pick(DTYPES);
  const op = random.pick(operatorsOf(dtype));
  const length = 1 + random.below(random.pick([8, 61]));
  const inputs = Array.from({ length: ranks }, () =>
    randomArray(dtype, length, random.below(2 ** 30), { exact: true }),
  );
  return { dtype, op, inputs, result: reduceOracle(dtype, op, inputs) };
}

async function allReduce(comm, random, { sums, long, timeout, spoil }, blocks) {
  const { dtype, op, inputs, result } = random.pick(sums);
  const expected = long ? repeat(result, new result.constructor(1 + random.below(2 ** 18))) : result;
  const shared = long && random.chance(0.7);
  const data = long
    ? repeat(inputs[comm.rank], shared ? comm.alloc(dtype, expected.length) : new result.constructor(expected.length))
    : inputs[comm.rank].slice();
  if (spoil) data.reverse();
  const cut = long && random.chance(0.3) ? random.below(data.length) : 0;
  const given = cut > 0 ? [data.subarray(cut), data.subarray(0, cut)] : data;
  try {
    if (blocks) comm.allReduceSync(given, { dtype, op, timeout });
    else await comm.allReduce(given, { dtype, op, timeout });
  } catch (error) {
    abandoned.push([data, data.slice()]);
    throw error;
  }
  if (!haveSameBytes(data, expected)) assertSame(dtype, data, expected, `${op} of ${dtype}`);
  if (shared) comm.free(data);
}

async function anyOperation(comm, random, { calls, setup }) {
  const call = { ...random.pick(calls), seed: random.below(2 ** 30) };
  await perform(comm, setup, call).catch((error) => {
    if (error instanceof assert.AssertionError) error.message += `\n${JSON.stringify({ ...call, values: undefined })}`;
    throw error;
  });
}

/**
 * Makes one operation of any kind, or a run of all-reduces with or without waiting for each, and calls `checked` for
 * each that was right. Every rank draws the same numbers from `random`.
 */
export async function operate(comm, random, options, checked) {
  if (random.chance(options.variety)) return anyOperation(comm, random, options).then(checked);
  const length = 1 + random.below(options.long ? 3 : 24);
  const blocking = random.pick([0, 0, -1, -1, random.below(2 ** 30)]) & (1 << comm.rank);
  const run = Array.from({ length }, () => allReduce(comm, random, options, blocking).then(checked));
  const failures = (await Promise.allSettled(run)).flatMap(({ reason }) => reason ?? []);
  // A wrong result must not hide behind a failure that was expected.
  if (failures.length > 0) throw failures.find((error) => error instanceof assert.AssertionError) ?? failures[0];
}

export function assertNoLateWrites() {
  for (const [array, held] of abandoned.splice(0)) {
    assert.ok(haveSameBytes(array, held), 'an array changed after its operation had failed');
  }
}
