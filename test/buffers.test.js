import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { describe, test } from 'node:test';
import { groupSync } from 'tsccl';
import {
  assertFilled,
  busyUntil,
  collectGarbage,
  delay,
  failure,
  floats,
  LARGE,
  MiB,
  sharedBytes,
  until,
} from './support/kit.js';
import { each, localRanks, MODES, onRanks, runScript, setEnv, withPeers } from './support/ranks.js';

describe('kinds of buffer', () => {
  for (const mode of MODES) {
    test(`mix among ${mode} ranks, and nothing outside a view or in an input changes`, async () => {
      await onRanks({ ranks: 3, mode }, async (comm) => {
        const pages = (length) => Math.ceil((4 * length) / 65536);
        const kinds = [
          (length) => new Float32Array(length),
          (length) => new Float32Array(new SharedArrayBuffer(4 * length)),
          (length) => comm.alloc('float32', length),
          (length) => new Float32Array(new WebAssembly.Memory({ initial: pages(length) }).buffer, 0, length),
          (length) => {
            const memory = new WebAssembly.Memory({ initial: pages(length), maximum: 100, shared: true });
            return new Float32Array(memory.buffer, 0, length);
          },
        ];
        for (const length of [0, 1, 1000, 70_001]) {
          for (let shift = 0; shift < kinds.length; shift++) {
            const [input, output] = [1, 2].map((step) => kinds[(step * comm.rank + shift) % 5](length + 8).fill(-1));
            const data = input.subarray(3, 3 + length).fill(comm.rank + 1);
            const out = output.subarray(5, 5 + length);
            assert.equal(await comm.allReduce(data, { out }), out);
            assertFilled(out, 6);
            assertFilled(data, comm.rank + 1);
            assert.equal(comm.allReduceSync(data), data);
            assertFilled(data, 6);
            await Promise.all([
              comm.send(data.fill(comm.rank), (comm.rank + 1) % 3),
              comm.recv(out, (comm.rank + 2) % 3),
            ]);
            assertFilled(out, (comm.rank + 2) % 3);
            assertFilled([...input.slice(0, 3), ...input.slice(-5), ...output.slice(0, 5), ...output.slice(-3)], -1);
          }
        }
      });
    });
  }

  test('a pooled Buffer leaves its neighbours alone, and results are Buffers', async (t) => {
    const comms = await localRanks(t, 2);
    const pooled = ['before', 'abc', 'between', 'xyz', 'after'].map((text) => Buffer.from(text));
    assert.ok(pooled[1].buffer.byteLength > 1000);
    const gathered = await each(comms, (comm, rank) => comm.allGather(pooled[1 + 2 * rank]));
    assert.deepEqual(gathered, [Buffer.from('abcxyz'), Buffer.from('abcxyz')]);
    await each(comms, (comm, rank) => comm.broadcast(pooled[1 + 2 * rank]));
    assert.equal(pooled.join(), 'before,abc,between,abc,after');
  });

  test('an array is refused once detached, however often it was used', async (t) => {
    const [comm] = await localRanks(t, 1);
    const memory = new WebAssembly.Memory({ initial: 1 });
    const [moved, grown] = [floats(4), new Float32Array(memory.buffer)];
    comm.register(moved);
    for (let count = 0; count < 500; count++) comm.allReduceSync(grown);
    structuredClone(moved.buffer, { transfer: [moved.buffer] });
    memory.grow(1);
    for (const array of [moved, grown]) await failure(comm.allReduce(array), 'InvalidArgument', /`data` is detached/);
  });

  test('arrays that only a pending operation refers to survive a collection', async (t) => {
    const comms = await localRanks(t, 2);
    const start = (comm) => [
      comm.allGather(floats(LARGE, 3)),
      comm.allReduce(comm.alloc('float32', LARGE).fill(2), { out: floats(LARGE) }),
      comm.allGatherValue('x'.repeat(100_000)),
    ];
    const early = start(comms[0]);
    for (let round = 0; round < 3; round++) {
      collectGarbage();
      await delay(1);
      floats(LARGE, -1);
      comms[0].alloc('float32', LARGE).fill(-1);
    }
    for (const [gathered, sum, values] of await each([early, start(comms[1])], (all) => Promise.all(all))) {
      assertFilled(gathered, 3);
      assertFilled(sum, 4);
      assertFilled(values, 'x'.repeat(100_000));
    }
  });

  test('registering changes no result, before or after the handle is disposed', async (t) => {
    const comms = await localRanks(t, 2);
    const arrays = [floats(5000, 1), comms[1].alloc('float32', 5000).fill(2)];
    const handles = comms.map((comm, rank) => comm.register(arrays[rank]));
    await each(comms, (comm, rank) => comm.allReduce(arrays[rank]));
    for (const handle of [...handles, ...handles]) handle[Symbol.dispose]();
    for (const sum of await each(comms, (comm, rank) => comm.allReduce(arrays[rank]))) assertFilled(sum, 6);
  });
});

describe('comm.alloc', () => {
  test('gives an ordinary zeroed array that exposes nothing but itself', async (t) => {
    const [comm] = await localRanks(t, 1);
    const kinds = { int8: Int8Array, uint64: BigUint64Array, float32: Float32Array, bfloat16: Uint16Array };
    for (const [dtype, Kind] of Object.entries(kinds)) {
      for (const length of [0, 3, 70_000]) {
        const array = comm.alloc(dtype, length);
        assert.deepEqual(array, new Kind(length));
        assert.equal(array.buffer.byteLength, array.byteLength);
        new Uint8Array(array.buffer).fill(255);
        comm.free(array);
      }
    }
  });

  test('gives arrays that outlive their communicator and work on another', async (t) => {
    const first = await localRanks(t, 2);
    const arrays = first.map((comm) => comm.alloc('float32', 50_000).fill(1));
    await each(first, (comm, rank) => comm.allReduce(arrays[rank]));
    await first[0].destroy();
    first[1].abort();
    const second = await localRanks(t, 2);
    for (const sum of await each(second, (comm, rank) => comm.allReduce(arrays[1 - rank]))) assertFilled(sum, 4);
    first[0].free(arrays[0]);
    assertFilled(arrays[1], 4);
  });

  test('free returns the memory at once, and touching the array afterwards harms nothing', async (t) => {
    const comms = await localRanks(t, 2);
    const freed = comms[0].alloc('float32', LARGE).fill(1);
    const held = sharedBytes('heap');
    comms[0].free(freed);
    assert.equal(held - sharedBytes('heap'), 4 * LARGE);
    const next = comms[0].alloc('float32', LARGE).fill(2);
    freed.fill(3);
    assertFilled(next, 2);
    await each(comms, (comm, rank) => comm.allReduce(rank === 0 ? freed : floats(LARGE, 4)));
    assertFilled(freed, 7);
    comms[1].free(freed);
    assertFilled(next, 2);
  });

  test('free refuses an array that an operation is using', async (t) => {
    const comms = await localRanks(t, 2);
    const array = comms[0].alloc('float32', LARGE).fill(1);
    const sent = comms[0].send(array.subarray(1), 1);
    await failure(() => comms[0].free(array), 'InvalidUsage', /`array` is in use/);
    assertFilled(await comms[1].recv(floats(LARGE - 1), 0), 1);
    await sent;
    comms[0].free(array);
  });

  test('garbage collection releases an array, but not while a view of it lives', async () => {
    const { status, stderr } = await runScript(async () => {
      const comm = await init();
      const before = sharedBytes('heap');
      const views = [comm.alloc('float32', LARGE).fill(1).subarray(5, 9)];
      for (let count = 0; count < 4; count++) comm.allReduceSync(comm.alloc('float32', LARGE).fill(2));
      const holds = (bytes) => () => {
        collectGarbage();
        return sharedBytes('heap') - before === bytes;
      };
      await until(holds(4 * LARGE));
      comm.free(comm.alloc('float32', LARGE).fill(3));
      assertFilled(views.pop(), 1);
      await until(holds(0));

      // Nobody asks for these collections.
      let most = 0;
      for (let count = 0; count < 64; count++) {
        comm.alloc('uint8', 16 * MiB).fill(1);
        most = Math.max(most, sharedBytes('heap') / (16 * MiB));
        await delay(1);
      }
      assert.ok(most < 32, `${most} of 64 arrays were held at once`);
    });
    assert.equal(status, 0, stderr);
  });

  test('memory cannot be moved to a buffer that would outlive it', async () => {
    const flags = ArrayBuffer.prototype.transfer ? [] : ['--harmony-rab-gsab-transfer'];
    const body = async () => {
      const array = (await init()).alloc('float32', 4).fill(1);
      for (const name of ['transfer', 'transferToFixedLength']) {
        assert.throws(() => array.buffer[name](), { code: 'InvalidUsage' });
      }
      assertFilled(array, 1);
    };
    const { status, stderr } = await runScript(body, { flags });
    assert.equal(status, 0, stderr);
  });

  test('arrays beyond the first 4 GiB work between processes', async () => {
    await onRanks({ ranks: 2 }, async (comm) => {
      const untouched = Array.from({ length: 5 }, () => comm.alloc('uint8', 1024 * MiB));
      const data = comm
        .alloc('float32', 300 * MiB)
        .subarray(-LARGE)
        .fill(comm.rank + 1);
      assertFilled(await comm.allReduce(data), 3);
      for (const array of untouched) assert.equal(array.at(-1), 0);
    });
  });
});

describe('once a call has failed', () => {
  test('a peer that arrives late writes nothing, and the input is intact', async (t) => {
    const comms = await localRanks(t, 2);
    const [data, out] = [1, 0].map((value) => comms[0].alloc('float32', 20_000).fill(value));
    await failure(comms[0].allReduce(data, { out, timeout: 1 }), 'Timeout');
    out.fill(-1);
    await failure(comms[1].allReduce(floats(20_000, 2)), 'Timeout');
    assertFilled(out, -1);
    assertFilled(data, 1);
  });

  test('a peer never takes what the sender then writes for the message', async (t) => {
    const [sender, receiver] = await localRanks(t, 2);
    const data = sender.alloc('float32', 50_000).fill(1);
    await failure(sender.send(data, 1, { timeout: 1 }), 'Timeout');
    data.fill(-1);
    await failure(receiver.recv(floats(50_000), 0), 'Timeout');
  });

  for (const pieces of [1, 4]) {
    test(`a peer that was stopped while writing to ${pieces} arrays wakes to no effect`, async (t) => {
      // With long chunks of a type that is slow to add, a peer spends nearly all its time writing.
      setEnv(t, { NCCL_BUFFSIZE: String(16 * MiB) });
      const length = 16 * MiB;
      const { comm: world, peers } = await withPeers(t, { args: [length, pieces] }, async (world, length, pieces) => {
        const data = Array.from({ length: pieces }, () => world.alloc('float8e4m3', length / pieces));
        while (await world.broadcast(0)) {
          const comm = await world.split({ color: 0 });
          await failure(() => [comm.allReduceSync(data), comm.barrierSync()], 'RemoteError');
          await world.barrier();
        }
      });
      const { pid, exited } = peers[1];
      const listOf = (value) =>
        Array.from({ length: pieces }, () => world.alloc('float8e4m3', length / pieces).fill(value));
      const given = (list) => (pieces === 1 ? list[0] : list);
      const data = listOf(1);

      // An array that had to be moved out of a writer's reach is no longer shared: that shows the stop came in time.
      for (let attempt = 0, caught = false; !caught; attempt++) {
        assert.ok(attempt < 50, 'the peer was never stopped while writing');
        await world.broadcast(1);
        const comm = await world.split({ color: 0 });
        const out = listOf(0);
        const pending = Promise.allSettled([comm.allReduce(given(data), { out: given(out) })]);
        busyUntil(() => Atomics.load(out[pieces >> 1], pieces === 1 ? length / 2 : 0) !== 0);
        process.kill(pid, 'SIGSTOP');
        busyUntil(() => /^State:\tT/m.test(readFileSync(`/proc/${pid}/status`, 'utf8')));
        const shared = sharedBytes('heap');
        comm.abort();
        caught = shared - sharedBytes('heap') === length;
        await pending;

        const arrays = [...out, world.alloc('uint8', length)].map((array) => array.fill(255));
        process.kill(pid, 'SIGCONT');
        await world.barrier();
        for (const array of arrays) assertFilled(array, 255);
      }
      for (const array of data) assertFilled(array, 1);
      await world.broadcast(0);
      assert.equal(await exited, 0);
    });
  }
});

describe('staging stays within 32 MiB a rank', () => {
  test('for a message of 256 MiB', async () => {
    await onRanks({ ranks: 2, env: { NCCL_BUFFSIZE: String(1024 * MiB) } }, async (comm) => {
      const data = floats(64 * MiB, comm.rank + 1);
      const before = process.memoryUsage.rss();
      await comm.allReduce(data);
      if (comm.rank === 0) await comm.send(data, 1);
      else await comm.recv(data.fill(0), 0);
      const grown = process.resourceUsage().maxRSS * 1024 - before;
      assertFilled(data, 3);
      assert.ok(sharedBytes('job') <= 2 * 32 * MiB, `${sharedBytes('job')} bytes are shared`);
      // The peer's staging is mapped here too, and the progress thread has started meanwhile.
      assert.ok(grown < 96 * MiB, `the process grew by ${grown} bytes`);
    });
  });

  for (const [size, channels, buffer] of [
    [2, 32, 16 * MiB],
    [3, 1, 16 * MiB],
    [5, 32, 4096],
    [8, 4, undefined],
  ]) {
    test(`for ${size} ranks, ${channels} channels and NCCL_BUFFSIZE ${buffer ?? 'unset'}`, async (t) => {
      setEnv(t, { NCCL_BUFFSIZE: buffer?.toString() });
      const before = sharedBytes('job');
      const comms = await localRanks(t, size, { minCTAs: channels });
      // Enough to pass through every slot that there is room for.
      const data = new Uint8Array(buffer === 16 * MiB ? 34 * MiB : 4 * MiB);
      const out = data.slice();
      for (const from of comms) {
        groupSync(() => comms.map((comm) => comm.broadcast(comm === from ? data : out, { root: from.rank })));
        const part = Math.floor(data.length / size);
        for (const to of comms) {
          groupSync(() => [from.send(data.subarray(0, part), to.rank), to.recv(out.subarray(0, part), from.rank)]);
        }
      }
      const used = sharedBytes('job') - before;
      assert.ok(used > 0 && used <= size * 32 * MiB, `${used / size / MiB} MiB a rank`);
    });
  }
});
