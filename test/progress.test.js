import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { describe, test } from 'node:test';
import { group, groupSync, init, launch, Stream } from 'tsccl';
import {
  assertFilled,
  busyUntil,
  collectGarbage,
  delay,
  failure,
  floats,
  LARGE,
  MiB,
  PATIENCE,
} from './support/kit.js';
import { each, localRanks, MODES, onRanks, owned, runScript } from './support/ranks.js';

describe("while the caller's JavaScript runs", () => {
  for (const mode of MODES) {
    test(`the promises of a ${mode} rank advance, with values and 'auto' counts too`, async () => {
      await onRanks({ ranks: 2, mode }, async (comm) => {
        const work = () => [
          comm.allReduce(floats(LARGE, 1)),
          comm.allGatherValue(String(comm.rank).repeat(LARGE)),
          comm.allGather(floats(LARGE + comm.rank, 3), { counts: 'auto' }),
          comm.rank === 0 ? comm.recvValueAny() : comm.sendValue('v'.repeat(LARGE), 0),
          comm.barrier(),
        ];
        // The second time, the progress thread has been idle for long enough to sleep.
        for (const pause of [0, 100]) {
          await delay(pause);
          const done = floats(1);
          if (comm.rank === 1) await comm.recvValue(0);
          const results = Promise.all(work());
          if (comm.rank === 0) {
            const signals = [comm.recv(done, 1), comm.sendValue('go', 1)];
            busyUntil(() => done[0] === 1);
            await Promise.all(signals);
          }
          const [sum, values, gathered, message] = await results;
          if (comm.rank === 1) await comm.send(floats(1, 1), 0);
          else assert.equal(message.value, 'v'.repeat(LARGE));
          assertFilled(sum, 2);
          assert.deepEqual(values, ['0'.repeat(LARGE), '1'.repeat(LARGE)]);
          assert.deepEqual(gathered, floats(2 * LARGE + 1, 3));
        }
      });
    });
  }

  test('ranks in its own thread advance, through streams and groups', async (t) => {
    const comms = await localRanks(t, 3);
    const arrays = comms.map(() => floats(4 * LARGE, 1));
    const stream = new Stream();
    const done = floats(1);
    for (let count = 0; count < 3; count++)
      group(() => comms.map((comm) => comm.allReduce(arrays[comm.rank], { stream })));
    comms[0].send(floats(1, 1), 1, { stream });
    comms[1].recv(done, 0, { stream });
    busyUntil(() => done[0] === 1);
    for (const array of arrays) assertFilled(array, 27);
    await stream.synchronize();
  });
});

describe('the event loop turns', () => {
  const stream = new Stream();
  const data = floats(1);
  const loops = {
    collectives: (comm) => comm.allReduce(data),
    values: (comm) => comm.allGatherValue(1),
    groups: (comm) => group(() => comm.barrier()),
    'a send and an awaited receive': (comm) => [comm.send(data, 0), comm.recv(data, 0)][1],
    'an awaited send and a receive': (comm) => [comm.send(data, 0), comm.recv(data, 0)][0],
    'a stream': (comm) => [comm.barrier({ stream }), stream.synchronize()][1],
    'an event': (comm) => [comm.barrier({ stream }), stream.record().synchronize()][1],
  };
  for (const [name, step] of Object.entries(loops)) {
    test(`in a loop of ${name} that never has to wait`, async (t) => {
      const [comm] = await localRanks(t, 1);
      let ticks = 0;
      const timer = setInterval(() => ticks++, 1);
      t.after(() => clearInterval(timer));
      for (let count = 0; ticks < 20; count++) {
        assert.ok(count < 1_000_000, `the timer ran ${ticks} times`);
        await step(comm);
      }
    });
  }

  /** The part of this process's processor time that this thread takes, which other load does not change. */
  async function callersShare(action) {
    const own = () => Number.parseInt(readFileSync('/proc/thread-self/schedstat', 'utf8'), 10) / 1000;
    // The kernel brings a thread's time up to date when it sleeps.
    await delay(1);
    const [ownBefore, before] = [own(), process.cpuUsage()];
    await action();
    await delay(1);
    const { user, system } = process.cpuUsage(before);
    return (own() - ownBefore) / (user + system);
  }

  for (const [count, length] of [
    [1, 64 * MiB],
    [128, MiB / 2],
  ]) {
    test(`while another thread does most of the work of ${count} × ${length} elements`, async (t) => {
      const comms = owned(t, await each(Array(count).fill(), () => init()));
      const outs = comms.map(() => new Uint8Array(length));
      const input = new Uint8Array(length).fill(0x38);
      const options = (index) => ({ out: outs[index], dtype: 'float8e4m3', scale: 2 });
      const double = () => group(() => comms.map((comm, index) => comm.allReduce(input, options(index))));
      await double();
      const share = await callersShare(double);
      assert.ok(share < 0.5, `the caller did ${share} of the work`);
      assert.equal(outs.at(-1).at(-1), 0x40);
    });
  }
});

describe('50,000 operations that nobody awaits', () => {
  // Work that grew with the square of their number would not end in the time that a script is given.
  const shapes = {
    'in a chain on one array': (comm, cells) => comm.allReduce(cells.subarray(0, 1), { op: 'max' }),
    'on parts of one array': (comm, cells, index) => comm.allReduce(cells.subarray(index, index + 1), { op: 'max' }),
    'as messages with one signal and stream': (comm, cells, index, options) =>
      comm.rank === 0 ? comm.recv(cells.subarray(index, index + 1), 1, options) : comm.send(cells.subarray(0, 1), 0),
  };
  for (const [name, call] of Object.entries(shapes)) {
    test(`${name} take time and memory in proportion`, async () => {
      const script = `(count) => (${measureBacklog})(count, ${call})`;
      const { status, stderr } = await runScript(script, { args: [50_000] });
      assert.equal(stderr, '');
      assert.equal(status, 0);
    });
  }

  async function measureBacklog(count, call) {
    const comms = await initAll(2);
    const heap = () => {
      collectGarbage();
      return process.memoryUsage().heapUsed;
    };
    const cells = [floats(count, 1), floats(count, 2)];
    const options = { signal: new AbortController().signal, stream: new Stream() };
    const start = (rank) =>
      Promise.all(Array.from(cells[rank], (_, index) => call(comms[rank], cells[rank], index, options)));
    const before = heap();
    await (() => {
      const early = start(0);
      const each = (heap() - before) / count;
      assert.ok(each < 4096, `${each} bytes for each pending operation`);
      return Promise.all([early, start(1)]).then(() => {});
    })();
    await delay(1);
    assert.equal(cells[0][0], 2);
    const left = (heap() - before) / count;
    assert.ok(left < 64, `${left} bytes left of each`);
  }

  test('can be cancelled from behind one that stays', async (t) => {
    const [comm, peer] = await localRanks(t, 2);
    const first = comm.recvValue(1);
    const controller = new AbortController();
    const cancelled = Array.from({ length: 50_000 }, () => comm.recvValue(1, { signal: controller.signal }));
    const last = comm.recvValue(1);
    controller.abort();
    await Promise.allSettled(cancelled);
    await failure(cancelled.at(-1), 'Aborted');
    for (const value of 'ab') await peer.sendValue(value, 0);
    assert.deepEqual(await Promise.all([first, last]), ['a', 'b']);
  });
});

describe('the engine changes hands safely in a random mix of call forms and pauses', () => {
  const jobs = [
    { ranks: 2, mode: 'process', seed: 1 },
    { ranks: 3, mode: 'thread', seed: 2, env: { NCCL_ALGO: 'Ring', NCCL_MIN_CTAS: '3' } },
  ];
  for (const { seed, env, ...job } of jobs) {
    test(`among ${job.ranks} ${job.mode} ranks`, async () => {
      const mix = new URL('./fixtures/ranks/mix.js', import.meta.url);
      await launch(mix, { ...job, args: [seed, 60], env: { ...env, TSCCL_TIMEOUT: String(PATIENCE) } });
    });
  }
});

test('a loop of groupSync that never yields holds on to nothing', async () => {
  const { status, stderr } = await runScript(async () => {
    const comm = await init();
    const [sent, received] = [new Float32Array(8).fill(1), new Float32Array(8)];
    const heapAfter = (groups) => {
      for (let count = 0; count < groups; count++) groupSync(() => [comm.send(sent, 0), comm.recv(received, 0)]);
      collectGarbage();
      return process.memoryUsage().heapUsed;
    };
    const before = heapAfter(2000);
    assert.ok(heapAfter(20_000) - before < 4 * 2 ** 20);
    assertFilled(received, 1);
  });
  assert.equal(status, 0, stderr);
});
