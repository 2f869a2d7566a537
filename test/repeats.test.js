// Calls that are made again and again skip their checks, and small ones take a short cut.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { groupSync } from 'tsccl';
import { assertFilled, failure, floats } from './support/kit.js';
import { NET } from './support/network.js';
import { each, localRanks, onRanks } from './support/ranks.js';

/** Enough for a call to have been kept. */
const TIMES = 40;

async function everyOperation(comm, times) {
  const { rank, size } = comm;
  const ranks = [...Array(size).keys()];
  const sum = (values) => values.reduce((total, value) => total + value, 0);
  for (const [length, kinds] of [
    [1, 'pp'],
    [3, 'ap'],
    [8, 'pa'],
    [100, 'pp'],
    [100, 'aa'],
    [3000, 'ap'],
  ]) {
    const make = (side, count) => {
      const array = kinds[side] === 'a' ? comm.alloc('int32', count) : new Int32Array(count);
      comm.register(array);
      return array;
    };
    const [one, all, out, outs] = [make(0, length), make(0, length * size), make(1, length), make(1, length * size)];
    for (let time = 0; time < times; time++) {
      const root = time % size;
      const of = (from, index) => 1000 * time + 100_000 * from + index;
      const expect = (result, element) =>
        assert.deepEqual(
          result,
          result.map((_, index) => element(index)),
        );
      const call = (name, ...args) => comm[time % 2 ? name : `${name}Sync`](...args);
      const total = (index, upTo = size) => sum(ranks.slice(0, upTo).map((from) => of(from, index)));
      const gathered = (offset) => (index) => of(Math.floor(index / length), offset + (index % length));
      for (const array of [one, all]) array.set(array.map((_, index) => of(rank, index)));

      expect(await call('allReduce', one, { out }), total);
      expect(await call('scan', one, { out }), (index) => total(index, rank + 1));
      const reduced = await call('reduce', one, { out, root, op: 'max' });
      if (rank === root) expect(reduced, (index) => of(size - 1, index));
      expect(await call('broadcast', one, { out, root }), (index) => of(root, index));
      expect(await call('reduceScatter', all, { out }), (index) => total(rank * length + index));
      expect(await call('scatter', all, { out, root }), (index) => of(root, rank * length + index));
      expect(await call('allToAll', all, { out: outs }), gathered(rank * length));
      const found = await call('gather', one, { out: outs.fill(0), root });
      if (rank === root) expect(found, gathered(0));
      else assert.equal(found, null);
      expect(await call('allGather', one, { out: outs.fill(0) }), gathered(0));
      const previous = (rank + size - 1) % size;
      groupSync(() => [comm.recv(out, previous), comm.send(one, (rank + 1) % size)]);
      expect(out, (index) => of(previous, index));
      await call('barrier');
    }
  }
}

describe('every operation gives new results each time', { concurrency: 2 }, () => {
  test('on two ranks', () => onRanks({ ranks: 2, args: [TIMES] }, everyOperation));
  test('on three', () => onRanks({ ranks: 3, args: [TIMES] }, everyOperation));
  test('over sockets', () => onRanks({ ranks: 3, args: [TIMES], env: NET }, everyOperation));
});

describe('a call that has been made many times', () => {
  test('sees counts that change in their array', async (t) => {
    const comms = await localRanks(t, 2);
    const arrays = comms.map(() => floats(4, 1));
    const counts = [1, 3];
    const outs = comms.map(({ rank }) => floats(counts[rank]));
    const scatter = (comm) => comm.reduceScatter(arrays[comm.rank], { counts, out: outs[comm.rank] });
    for (const comm of comms) comm.register(arrays[comm.rank]);
    for (let time = 0; time < TIMES; time++) await each(comms, scatter);
    counts.reverse();
    await each(comms, (comm) => failure(() => scatter(comm), 'InvalidArgument', /`out` must have/));
  });

  test('sees options that change, or come from a getter', async (t) => {
    const [comm] = await localRanks(t, 1);
    const [data, out] = [floats(4, 5), floats(4)];
    comm.register(data);
    const options = { out, exclusive: false };
    for (let time = 0; time < TIMES; time++) assertFilled(comm.scanSync(data, options), 5);
    options.exclusive = true;
    assertFilled(comm.scanSync(data, options), 0);

    class Scaled {
      out = out;
      get scale() {
        return 2;
      }
    }
    for (let time = 0; time < TIMES; time++) comm.allReduceSync(data, { out });
    assertFilled(comm.allReduceSync(data, new Scaled()), 10);
    for (let time = 0; time < TIMES; time++) comm.allReduceSync(data, { out, scale: 0 });
    assert.equal(comm.allReduceSync(data, { out, scale: -0 })[0], -0);
  });

  test('returns a new array each time if it has no `out`', async (t) => {
    const [comm] = await localRanks(t, 1);
    const data = floats(4, 5);
    comm.register(data);
    assert.equal(new Set(Array.from({ length: TIMES }, () => comm.allGatherSync(data))).size, TIMES);
  });

  test('keeps every bit of a NaN that it only copies', async (t) => {
    const [comm] = await localRanks(t, 1);
    const bits = Uint32Array.of(0x7f800001, 0xff800123);
    const [data, out] = [new Float32Array(bits.buffer), floats(2)];
    for (const array of [data, out]) comm.register(array);
    for (let time = 0; time < TIMES; time++) {
      assert.deepEqual(new Uint32Array(comm.broadcastSync(data, { out: out.fill(0) }).buffer), bits);
    }
  });

  test('sees a list whose arrays change', async (t) => {
    const [comm] = await localRanks(t, 1);
    const list = [floats(4, 1), floats(6, 2), floats(2, 3)];
    const out = list.map(({ length }) => floats(length));
    for (let time = 0; time < TIMES; time++) comm.allReduceSync(list, { out });
    await failure(() => comm.allReduceSync(list, { out: out.toReversed() }), 'InvalidArgument', /out\[0\]/);
    for (let time = 0; time < TIMES; time++) comm.allReduceSync(list);
    await failure(() => comm.allReduceSync(list.with(2, list[1].subarray(4))), 'InvalidArgument', /overlap/);
    await failure(() => comm.allReduceSync(list.with(2, new Int32Array(2))), 'InvalidArgument', /data\[2\]/);
    structuredClone(list[1].buffer, { transfer: [list[1].buffer] });
    await failure(() => comm.allReduceSync(list), 'InvalidArgument', /data\[1\]` is detached/);
  });
});
