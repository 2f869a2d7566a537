// Every operation, type and operator on device arrays against the oracle, by every way that data can travel.
import assert from 'node:assert/strict';
import * as sweeps from './fixtures/gpu/sweeps.js';
import { deviceRanks, onDeviceRanks, test } from './support/gpu.js';
import { each } from './support/ranks.js';

const RING = { config: { algorithm: 'Ring' } };
const STAGED = { env: { NCCL_P2P_DISABLE: '1' } };
const SMALL_SLOTS = { NCCL_BUFFSIZE: '4096', NCCL_PROTO: 'Simple' };
const SHORT = { length: 100_000 };

/** Ranks that share the default stream are launched together; with a stream each, they have a kernel each. */
const IN_ONE_THREAD = [
  ['fused, 1 rank', 1, {}, SHORT],
  ['fused, 3 ranks', 3, {}, {}],
  ['fused, 8 ranks', 8, {}, SHORT],
  ['a kernel each, 2 ranks', 2, {}, { ownStream: true }],
  ['a kernel each, 5 ranks', 5, {}, { ownStream: true, ...SHORT }],
  ['4 ranks over all the devices', 4, { spread: true }, { ownStream: true, ...SHORT }],
  ['LL alone', 3, { config: { protocol: 'LL' } }, { ownStream: true, ...SHORT }],
  ['Ring in one launch', 4, RING, { exact: true }],
  ['Ring with small slots', 3, { ...RING, env: SMALL_SLOTS }, { ownStream: true, exact: true, ...SHORT }],
  ['staged', 3, STAGED, {}],
  ['staged, a stream each', 2, STAGED, { ownStream: true, ...SHORT }],
];

for (const [name, size, setup, options] of IN_ONE_THREAD) {
  test(`every operation: ${name}`, async (t) => {
    await each(await deviceRanks(t, size, setup), (comm) => sweeps.everything(comm, undefined, options));
  });
}

for (const [name, setup, options] of [
  ['fused', {}, {}],
  ['by LL', {}, { ownStream: true }],
  [
    'by loans and slots',
    { config: { protocol: 'Simple' } },
    {
      ownStream: true,
      lengths: [
        [2203, 0],
        [37, 1],
      ],
    },
  ],
  ['round a ring', RING, { exact: true }],
]) {
  test(`every type and operator, ${name}`, async (t) => {
    await each(await deviceRanks(t, 3, setup), (comm) => sweeps.arithmetic(comm, undefined, options));
  });
}

test('long fused sums, means and copies', async (t) => {
  for (const size of [3, 6]) await each(await deviceRanks(t, size), sweeps.bulk);
});

test('32 ranks fit in one kernel', async (t) => {
  for (const setup of [{}, RING]) {
    await each(await deviceRanks(t, 32, setup), (comm) => sweeps.chain(comm, undefined, { length: 40_000, rounds: 1 }));
  }
});

for (const [name, job, options] of [
  ['worker threads', { ranks: 3, mode: 'thread' }, {}],
  ['worker threads, staged', { ranks: 2, mode: 'thread', ...STAGED }, SHORT],
  ['processes', { ranks: 3 }, { length: 20_000_000, rounds: 1 }],
  ['processes, with kernels at every length', { ranks: 2, config: { algorithm: 'DDA' } }, SHORT],
  ['processes, Ring with small slots', { ranks: 3, ...RING, env: SMALL_SLOTS }, { exact: true, ...SHORT }],
  ['processes over sockets', { ranks: 3, env: { ...STAGED.env, NCCL_SHM_DISABLE: '1' } }, { exact: true }],
]) {
  test(`every operation: ${name}`, async () => {
    const devices = await onDeviceRanks({ ...job, args: [options] }, 'sweeps', 'everything');
    assert.deepEqual(devices[0], new Array(job.ranks).fill(0));
  });
}
