import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { assertFilled, MiB, sharedBytes } from './support/kit.js';
import { each, localRanks, onRanks } from './support/ranks.js';

describe('lists of comm.alloc arrays', () => {
  for (const [ranks, algorithm, hosts] of [[2], [3], [4, 'Ring'], [5, 'Hierarchical', 'aabbb'], [4, 'Tree', 'abab']]) {
    test(`give the right results on ${ranks} ranks by ${algorithm ?? 'default'}, beside plain ones`, async () => {
      await onRanks({ ranks, args: [{ algorithm }, hosts] }, async (world, config, hosts) => {
        const id = await world.broadcastValue(createUniqueId());
        if (hosts) process.env.NCCL_HOSTID = hosts[world.rank];
        const comm = await init({ id, rank: world.rank, size: world.size, ...config });
        assert.equal(comm.nodeCount, hosts ? 2 : 1);
        const { rank, size } = comm;
        // The middle has more arrays to a chunk than a mailbox can list.
        const lengths = [0, 70_001, 3, 0, 0, 200_000, ...Array(400).fill(7), 65_536, 1, 300_007, 0];
        const numbered = (list, value) => {
          let at = 0;
          for (const array of list)
            for (let index = 0; index < array.length; index++) array[index] = value(at++ % 1009);
          return list;
        };
        const plain = () => lengths.map((length) => new Int32Array(length));
        const shared = () => lengths.map((length) => comm.alloc('int32', length + rank).subarray(rank));
        const sumTo = (last) => (at) => (at * (last + 1) * (last + 2)) / 2;
        const lists = { data: shared(), out: shared(), plain: plain() };
        for (const [from, to] of [
          ['data', 'data'],
          ['data', 'out'],
          ['plain', 'out'],
          ['data', 'plain'],
          rank % 2 ? ['plain', 'plain'] : ['data', 'out'],
        ]) {
          for (const [method, options, expected] of [
            ['allReduce', {}, sumTo(size - 1)],
            ['allReduce', { scale: 2 }, (at) => 2 * sumTo(size - 1)(at)],
            ['reduce', { root: 1 }, rank === 1 && sumTo(size - 1)],
            ['scan', {}, sumTo(rank)],
            ['broadcast', { root: 1 }, (at) => 2 * at],
          ]) {
            numbered(lists[to], () => -1);
            const own = (at) => at * (rank + 1);
            comm[`${method}Sync`](numbered(lists[from], own), { ...options, out: lists[to] });
            if (expected) assert.deepEqual(lists[to], numbered(plain(), expected), `${method}, ${from} to ${to}`);
            if (from !== to) assert.deepEqual(lists[from], numbered(plain(), own));
          }
        }
        await comm.destroy();
      });
    });
  }

  test('are not staged, and one of them pairs with a bare array', async (t) => {
    const comms = await localRanks(t, 2);
    const lists = comms.map((comm) => [MiB, 5, 333_333].map((length) => comm.alloc('float32', length).fill(1)));
    await each(comms, (comm) => comm.barrier());
    const before = sharedBytes('job');
    await each(comms, (comm, rank) => comm.allReduce(lists[rank]));
    await each(comms, (comm, rank) => comm.allReduce(rank === 0 ? lists[0][0] : [lists[1][0]]));
    assert.ok(sharedBytes('job') - before < MiB / 4, `${sharedBytes('job') - before} bytes of staging were used`);
    for (const list of lists) for (const [index, array] of list.entries()) assertFilled(array, index === 0 ? 4 : 2);
  });
});
