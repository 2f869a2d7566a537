// What callers can see must not depend on whether a call was kept, or a group ran without queueing.
import { describe, test } from 'node:test';
import { group, Stream } from 'tsccl';
import { assertFilled, assertPending, failure, floats } from './support/kit.js';
import { each, localRanks } from './support/ranks.js';

/** Enough for a call to have been kept. */
const TIMES = 40;

/** Two ranks, and a function that reduces the same arrays of ones and twos, and checks the result. */
async function reducer(t) {
  const comms = await localRanks(t, 2);
  const arrays = comms.map(() => floats(4));
  for (const [rank, comm] of comms.entries()) comm.register(arrays[rank]);
  return async (options, expected) => {
    await each(comms, (comm, rank) => comm.allReduce(arrays[rank].fill(rank + 1), options));
    for (const array of arrays) assertFilled(array, expected);
  };
}

describe('a kept call', () => {
  test('does not pass inherited options on to a call without them', async (t) => {
    const reduce = await reducer(t);
    for (let time = 0; time < TIMES; time++) await reduce(Object.create({ op: 'max' }), 2);
    await reduce(undefined, 3);
  });

  test('does not stand in for one with an option that is not enumerable', async (t) => {
    const reduce = await reducer(t);
    for (let time = 0; time < TIMES; time++) await reduce(undefined, 3);
    await reduce(Object.defineProperty({}, 'op', { value: 'max' }), 2);
  });

  test('keeps an inherited timeout', async (t) => {
    const [comm] = await localRanks(t, 2, { timeout: 1000 });
    const out = floats(4);
    comm.register(out);
    for (let time = 0; time < 8; time++)
      await failure(comm.recv(out, 1, Object.create({ timeout: 7 })), 'Timeout', /\b7 ms/);
  });
});

describe('a group of which a part finishes at once', () => {
  test('is one operation to the stream of that part', async (t) => {
    const [comm, peer] = await localRanks(t, 2);
    const stream = new Stream();
    const grouped = group(() => {
      comm.send(floats(1, 1), 1, { stream });
      comm.recv(floats(1), 1);
    });
    grouped.catch(() => {});
    await assertPending(stream.synchronize());
    await Promise.all([peer.recv(floats(1), 0), peer.send(floats(1, 2), 0), grouped, stream.synchronize()]);
  });

  test('starts the rest when the result of that part cannot be written', async (t) => {
    const [comm] = await localRanks(t, 1);
    const countsOut = [];
    let later;
    const grouped = group(() => {
      comm.allGather(floats(1), { countsOut });
      later = comm.barrier();
      Object.freeze(countsOut);
    });
    await failure(grouped, 'InternalError', /cannot be read/);
    await later;
  });
});
