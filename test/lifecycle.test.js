import assert from 'node:assert/strict';
import { getEventListeners } from 'node:events';
import { describe, test } from 'node:test';
import { createUniqueId } from 'tsccl';
import {
  assertFilled,
  assertPending,
  busy,
  delay,
  descriptors,
  failure,
  floats,
  LARGE,
  sharedBytes,
  sharedMappings,
} from './support/kit.js';
import { duplicate, each, localRanks, MODES, onRanks, runScript, startScript, withPeers } from './support/ranks.js';

async function assertUsable(comms) {
  for (const comm of comms) assert.equal(comm.error, undefined);
  assertFilled(await each(comms, (comm) => comm.allReduce(1)), comms.length);
}

describe('a deadline', () => {
  test('ends every collective, on every rank, naming those that have not entered it', async (t) => {
    const options = { timeout: 30 };
    const onArrays = [
      'allReduce',
      'reduce',
      'broadcast',
      'allGather',
      'gather',
      'reduceScatter',
      'scatter',
      'allToAll',
    ];
    const calls = [
      ...[...onArrays, 'scan'].map((name) => (comm) => comm[name](floats(2 * LARGE), options)),
      ...['broadcast', 'allGather', 'gather'].map((name) => (comm) => comm[`${name}Value`](floats(LARGE), options)),
      (comm) => comm.barrier(options),
      (comm) => comm.split({ color: 0, ...options }),
    ];
    await each(calls, async (call) => {
      const comms = await localRanks(t, 4);
      await each(comms, (comm) => comm.barrier());
      await failure(call(comms[0]), 'Timeout', /after 30 ms: ranks 1-3 have not entered operation number 2/, [1, 2, 3]);
      await failure(comms[3].barrier(), 'Timeout', /ranks 1-3/, [1, 2, 3]);
    });
  });

  test("is the communicator's unless the call has its own, and does not come early", async (t) => {
    const comms = await localRanks(t, 3, { timeout: 10 });
    const patient = comms.slice(0, 2).map((comm) => comm.barrier({ timeout: Infinity }));
    await assertPending(...patient);
    await Promise.all([...patient, comms[2].barrier({ timeout: Infinity })]);
    const start = performance.now();
    await each([comms[0], comms[2]], (comm) =>
      failure(comm.barrier({ timeout: 70 }), 'Timeout', /rank 1 has not/, [1]),
    );
    assert.ok(performance.now() - start >= 70);
    await failure((await localRanks(t, 2, { timeout: 10 }))[0].barrier(), 'Timeout', /after 10 ms/);
  });

  test('runs while an operation waits behind another', async (t) => {
    const [comm] = await localRanks(t, 2);
    await each([comm.barrier({ timeout: Infinity }), comm.barrier({ timeout: 5 })], (call) =>
      failure(call, 'Timeout', /./, [1]),
    );
  });

  test("names the peer, and not this rank, when it waits for a receive's array", async (t) => {
    const comms = await localRanks(t, 3);
    const data = floats(1);
    const calls = [
      comms[0].recv(data, 2),
      comms[0].allReduce(data, { timeout: 5 }),
      comms[1].allReduce(floats(1)),
      comms[2].allReduce(floats(1)),
    ];
    await each(calls, (call) => failure(call, 'Timeout', /behind .* a receive of 1 × float32 from rank 2/, [2]));
  });

  test('on a send names the receiver, and is sticky', async (t) => {
    const comms = await localRanks(t, 3);
    await failure(comms[0].send(floats(LARGE), 2, { timeout: 5 }), 'Timeout', /a send of .* to rank 2/, [2]);
    assert.equal(comms[0].error.code, 'Timeout');
  });

  test('on a receive names the sender, and breaks nothing', async (t) => {
    const comms = await localRanks(t, 3);
    const out = floats(2);
    const options = { timeout: 5 };
    await failure(comms[0].recv(out, 2, options), 'Timeout', /from rank 2/, [2]);
    await failure(comms[0].recvValue(1, options), 'Timeout', /from rank 1/, [1]);
    await failure(comms[0].recvAny(out, options), 'Timeout', /any rank/, [1, 2]);
    await failure(comms[0].recvValueAny(options), 'Timeout', /any rank/, [1, 2]);
    await comms[2].send(floats(2, 1), 0);
    assertFilled(await comms[0].recv(floats(2), 2), 1);
    assertFilled(out, 0);
    await assertUsable(comms);
  });

  test('does not fail what finished while the caller was busy', async (t) => {
    const [comm, peer] = await localRanks(t, 2);
    const received = comm.recvValue(1, { timeout: 1 });
    peer.sendValueSync('in time', 0);
    busy(50);
    assert.equal(await received, 'in time');
  });

  test('ends Sync calls too', async (t) => {
    const { comm } = await withPeers(t, {}, () => delay(PATIENCE));
    await failure(() => comm.recvSync(floats(1), 1, { timeout: 5 }), 'Timeout', /rank 1/, [1]);
    await failure(() => comm.recvValueAnySync({ timeout: 5 }), 'Timeout', /any rank/, [1]);
    assert.equal(comm.error, undefined);
    await failure(() => comm.barrierSync({ timeout: 5 }), 'Timeout', /rank 1 has not entered/, [1]);
  });

  test('names a peer that was stopped in the middle of a collective, and a short stop does no harm', async (t) => {
    const { comm, peers } = await withPeers(t, { size: 3 }, async (comm) => {
      for (;;) {
        const sum = comm.allReduce(floats(LARGE, 1));
        await comm.sendValue('entered', 0);
        await sum.catch(() => process.exit());
      }
    });
    const stopped = async () => {
      for (const peer of [1, 2]) await comm.recvValue(peer);
      process.kill(peers[2].pid, 'SIGSTOP');
    };
    await stopped();
    const sum = comm.allReduce(floats(LARGE, 1));
    await assertPending(sum);
    process.kill(peers[2].pid, 'SIGCONT');
    assertFilled(await sum, 3);
    await stopped();
    const { ranks } = await failure(comm.allReduce(floats(LARGE), { timeout: 100 }), 'Timeout');
    assert.ok(ranks.includes(2) && !ranks.includes(0), `it names ${ranks}`);
  });

  test('is ten minutes by default, with one warning after 30 s; Infinity has neither', async () => {
    const { status, stderr } = await runScript(async () => {
      const now = performance.now.bind(performance);
      const skipTo = (ms) => {
        performance.now = () => now() + ms;
      };
      const [[comm], [patient]] = [await initAll(3), await initAll(2, { timeout: Infinity })];
      const waits = [comm.barrier(), comm.barrier()];
      const endless = patient.barrier();
      // With nothing else to wait for, these would be a deadlock.
      setInterval(() => {}, 1000);
      for (const ms of [20_000, 30_000, 590_000]) {
        console.error(`at ${ms}`);
        skipTo(ms);
        // The longest that the audit rests.
        await delay(200);
        await assertPending(...waits, endless);
      }
      skipTo(600_000);
      await Promise.all(waits.map((wait) => failure(wait, 'Timeout', /600000 ms/)));
      await assertPending(endless);
      process.exit();
    });
    assert.equal(status, 0, stderr);
    assert.match(stderr, /^at 20000\nat 30000\s+.* NCCL WARN .*ranks 1-2 have not entered.*\nat 590000\n$/);
  });
});

describe('a signal', () => {
  test('cancels an unmatched receive, which then takes nothing', async (t) => {
    const comms = await localRanks(t, 2);
    const controller = new AbortController();
    const { signal } = controller;
    const out = floats(2);
    const receives = () => [comms[0].recv(out, 1, { signal }), comms[0].recvValueAny({ signal })];
    const waiting = receives();
    controller.abort('enough');
    for (const error of await each([...waiting, ...receives()], (receive) => failure(receive, 'Aborted'))) {
      assert.equal(error.cause, 'enough');
    }
    await failure(comms[1].send(floats(2, 9), 0, { signal }), 'Aborted');
    await comms[1].send(floats(2, 1), 0);
    assertFilled(await comms[0].recv(floats(2), 1), 1);
    assertFilled(out, 0);
    await assertUsable(comms);
  });

  test('on a collective or a send that has started fails the communicator, on the peers too', async (t) => {
    for (const call of [
      (comm, options) => comm.barrier(options),
      (comm, options) => comm.send(floats(LARGE), 1, options),
    ]) {
      const comms = await localRanks(t, 3);
      const controller = new AbortController();
      const calls = [call(comms[0], { signal: controller.signal }), comms[2].recvValue(1)];
      controller.abort();
      await Promise.all([failure(calls[0], 'Aborted', /signal/), failure(calls[1], 'RemoteError', /signal/, [0])]);
      assert.equal(comms[0].error.code, 'Aborted');
    }
  });

  test('is let go once its operations have ended', async (t) => {
    const comms = await localRanks(t, 2);
    const controller = new AbortController();
    const { signal } = controller;
    await each(comms, (comm) => Promise.all([comm.barrier({ signal }), comm.allGatherValue(1, { signal })]));
    assert.deepEqual(getEventListeners(signal, 'abort'), []);
    controller.abort();
    await assertUsable(comms);
  });
});

describe('abort', () => {
  test('rejects work in flight and later, here and on the peers, and can be repeated', async (t) => {
    const comms = await localRanks(t, 3);
    const work = (comm) => [
      comm.allReduce(floats(LARGE)),
      comm.barrier(),
      comm.recvValue(2),
      comm.send(floats(LARGE), 2),
    ];
    const [mine, theirs] = comms.slice(0, 2).map(work);
    const reason = new Error('out of patience');
    comms[0].abort(reason);
    comms[0].abort('again');
    assert.equal(comms[0].error.cause, reason);
    await Promise.all([
      ...[...mine, ...work(comms[0])].map((call) => failure(call, 'Aborted', /out of patience/)),
      ...[...theirs, ...work(comms[2])].map((call) => failure(call, 'RemoteError', /out of patience/, [0])),
    ]);
    await failure(() => comms[1].sendValueSync(1, 2), 'RemoteError');
    await failure(comms[1].split({ color: 0 }), 'RemoteError');
    assert.equal(comms[1].error, comms[1].error);
    comms[2].abort();
    assert.equal(comms[2].error.code, 'RemoteError');
    await each(comms, (comm) => comm.destroy());
  });

  test('takes any reason', async (t) => {
    for (const reason of [Object.create(null), Symbol('why'), 'x'.repeat(100_000), 'a\0b', null]) {
      const [comm, peer] = await localRanks(t, 2);
      comm.abort(reason);
      assert.equal(comm.error.cause, reason);
      assert.match(peer.error.message, /^Rank 0 failed: The communicator was aborted/);
    }
  });

  test('ends a destroy that is waiting', async (t) => {
    const [comm] = await localRanks(t, 2);
    const barrier = failure(comm.barrier(), 'Aborted');
    const destroyed = comm.destroy();
    comm.abort();
    await Promise.all([barrier, destroyed]);
  });

  test('wakes a peer that is blocked in a Sync call', async (t) => {
    const { comm, peers } = await withPeers(t, {}, async (comm) => {
      comm.sendValueSync('about to wait', 0);
      await failure(() => comm.barrierSync(), 'RemoteError', /Rank 0 failed.*stop/, [0]);
    });
    await comm.recvValue(1);
    comm.abort('stop');
    assert.equal(await peers[1].exited, 0);
  });
});

for (const close of ['abort', 'destroy']) {
  test(`${close} affects neither parent nor children`, async (t) => {
    const parents = await localRanks(t, 2);
    const middle = await duplicate(t, parents);
    const children = await duplicate(t, middle);
    const early = [parents[0].allReduce(1), children[0].allReduce(1)];
    await each(middle, (comm) => comm[close]());
    assert.deepEqual(await Promise.all([...early, parents[1].allReduce(1), children[1].allReduce(1)]), [2, 2, 2, 2]);
    await each(parents, (comm) => comm[close]());
    await assertUsable(await duplicate(t, children));
  });
}

describe('destroy', () => {
  test('finishes pending work, cancels unmatched receives and refuses new calls', async (t) => {
    const [comm, peer] = await localRanks(t, 2);
    await peer.sendValue('waiting', 0);
    const data = floats(LARGE, 1);
    const work = [comm.allReduce(data), comm.send(data, 1), comm.recvValue(1)];
    const cancelled = [comm.recvValue(1), comm.recvAny(floats(1)), comm.recv(data, 1)].map((call) =>
      failure(call, 'Aborted', /destroy/),
    );
    const destroyed = [comm.destroy(), comm[Symbol.asyncDispose]()];
    await failure(comm.barrier(), 'InvalidUsage', /destroyed/);
    await assertPending(...destroyed);
    await peer.allReduce(floats(LARGE, 2));
    assertFilled(await peer.recv(floats(LARGE), 0), 3);
    await Promise.all([...destroyed, ...cancelled]);
    assert.equal((await Promise.all(work))[2], 'waiting');
    await failure(() => comm.barrierSync(), 'InvalidUsage', /destroyed/);
    await comm.destroy();
    comm.abort();
    assert.deepEqual([comm.error, peer.error], [undefined, undefined]);
  });

  test('cancels a receive whose array is held by the send that answers it', async (t) => {
    const [comm, peer] = await localRanks(t, 2);
    const data = floats(LARGE);
    const calls = Promise.allSettled([comm.recv(data, 1), comm.send(data, 1), peer.recv(floats(LARGE), 0)]);
    await comm.destroy();
    assert.deepEqual(
      (await calls).map(({ status }) => status),
      ['rejected', 'fulfilled', 'fulfilled'],
    );
  });

  test('leaves what was sent readable, and tells a peer that wants more', async (t) => {
    const [comm, peer, third] = await localRanks(t, 3);
    await comm.broadcast(floats(5000, 1));
    await comm.send(floats(5000, 2), 1);
    await comm.destroy();
    for (const got of await each([peer, third], (other) => other.broadcast(floats(5000)))) assertFilled(got, 1);
    assertFilled(await peer.recv(floats(5000), 0), 2);
    const any = peer.recvValueAny();
    await assertPending(any);
    await Promise.all([any, third.sendValue('', 1)]);
    await failure(peer.barrier(), 'RemoteError', /Rank 0 closed after 1 operations; you are in number 2/, [0]);
  });

  test('of the other end fails a send, a receive, and a receive from any rank', async (t) => {
    for (const call of [
      (comm) => comm.send(floats(LARGE), 0),
      (comm) => comm.recvValue(0),
      (comm) => comm.recvValueAny(),
    ]) {
      const [comm, peer] = await localRanks(t, 2);
      await Promise.all([failure(call(peer), 'RemoteError', /Rank 0 closed/, [0]), comm.destroy()]);
    }
  });

  test('has the deadlines of the work that it waits for', async (t) => {
    const [comm] = await localRanks(t, 2, { timeout: 5 });
    await Promise.all([failure(comm.send(floats(LARGE), 1), 'Timeout'), comm.destroy()]);
  });
});

for (const mode of MODES) {
  describe(`a ${mode} rank`, () => {
    test('that never calls destroy stays for its pending work, then exits with its data delivered', async (t) => {
      const { comm, peers } = await withPeers(t, { mode }, (comm) => {
        comm.send(comm.alloc('float32', LARGE).fill(1), 0);
        comm.recvValue(0).then((value) => comm.send(floats(5000, value), 0));
        comm.barrierSync();
      });
      await comm.barrier();
      await assertPending(peers[1].exited);
      assertFilled(await comm.recv(floats(LARGE), 1), 1);
      await assertPending(peers[1].exited);
      await comm.sendValue(2, 1);
      assert.equal(await peers[1].exited, 0);
      assertFilled(await comm.recv(floats(5000), 1), 2);
      await failure(comm.barrier(), 'RemoteError', /Rank 1 closed after 1 operations; you are in number 2/, [1]);
    });

    test('that is killed is named by every pending and later call of every survivor', async (t) => {
      const { comm, peers } = await withPeers(t, { mode, size: 3 }, async (comm) => {
        const sums = Array.from({ length: 10 }, () => comm.allReduce(floats(LARGE)));
        await comm.sendValue('queued', 0);
        if (comm.rank === 2) comm.recvValueSync(0);
        await Promise.all(sums.map((sum) => failure(sum, 'RemoteError', /Rank 2 died/, [2])));
      });
      for (const peer of [1, 2]) await comm.recvValue(peer);
      await peers[2].kill();
      assert.equal(await peers[1].exited, 0);
      await failure(comm.recvValue(1), 'RemoteError', /Rank 2 died/, [2]);
      await failure(() => comm.barrierSync(), 'RemoteError', /Rank 2 died/, [2]);
      await comm.destroy();
    });

    for (const [how, end] of [
      ['is killed', (peer) => peer.kill()],
      ['throws', (_peer, comm) => comm.sendValue('now', 2)],
    ]) {
      test(`that ${how} fails a receive from any rank, though others live`, async (t) => {
        const { comm, peers } = await withPeers(t, { mode, size: 3, stdio: 'ignore' }, async (comm) => {
          await comm.sendValue('ready', 0);
          throw new Error(await comm.recvValue(0));
        });
        for (const peer of [1, 2]) await comm.recvValue(peer);
        await Promise.all([failure(comm.recvValueAny(), 'RemoteError', /Rank 2 died/, [2]), end(peers[2], comm)]);
      });
    }

    test('that exits in the middle of a message fails the receive from any rank that took it', async (t) => {
      const { comm, peers } = await withPeers(t, { mode, size: 3 }, async (comm) => {
        if (comm.rank === 1) return delay(PATIENCE);
        comm.send(floats(LARGE), 0);
        process.exit();
      });
      await peers[2].exited;
      await failure(comm.recvAny(floats(LARGE)), 'RemoteError', /Rank 2 closed/, [2]);
    });
  });
}

test('a rank that is only busy is waited for', async () => {
  const sums = await onRanks({ ranks: 2, mode: 'thread' }, (comm) => {
    if (comm.rank === 1) busy(400);
    return comm.allReduce(1);
  });
  assert.deepEqual(sums, [2, 2]);
});

test('a script may exit while its operations are moving, or waiting', async () => {
  const exits = await each([0, 20, 150], (ms) =>
    runScript(
      async (ms) => {
        const comms = await initAll(2);
        for (const comm of comms) {
          const data = floats(4 * LARGE);
          for (let count = 0; count < 1000; count++) comm.allReduce(data);
          comm.recvValueAny();
        }
        busy(ms);
        process.exit(7);
      },
      { args: [ms] },
    ),
  );
  for (const { status, stderr } of exits) assert.deepEqual([status, stderr], [7, '']);
});

test('a worker may be terminated as soon as it has its rank, without harm to the process', async (t) => {
  await each([0, 5, 10, 20, 30, 45], async (ms) => {
    const { comm, peers } = await withPeers(t, { mode: 'thread' }, (comm) => comm.recvValue(0));
    await delay(ms);
    await peers[1].kill();
    await failure(comm.barrier(), 'RemoteError', /Rank 1 died/, [1]);
  });
});

describe('nothing is left behind by many cycles of init, split and close', () => {
  async function cycles(open) {
    async function cycle(index) {
      const comms = await open();
      const children = await Promise.all(comms.map((comm) => comm.split({ color: 0 })));
      const use = async (comm) => {
        const data = comm.alloc('float32', 30_000);
        await Promise.all([comm.allReduce(data), comm.allGather(floats(30_000)), comm.allGatherValue(index)]);
        comm.free(data);
      };
      await Promise.all([...comms, ...children].map(use));
      await Promise.all(comms.map((comm) => comm.barrier()));
      await Promise.all(children.map((comm) => (index % 2 ? comm.abort() : comm.destroy())));
      await Promise.all(comms.map((comm) => comm.destroy()));
    }
    const held = () => ({
      descriptors: descriptors().filter(({ target }) => /memfd:tsccl|socket:/.test(target)).length,
      bells: descriptors().filter(({ target }) => target.includes('eventfd')).length,
      mappings: sharedMappings(),
      bytes: sharedBytes('job') + sharedBytes('heap'),
    });
    // The thread keeps some things for good: its heap, its bell, and a progress thread with descriptors of its own.
    const [solo] = await initAll(1);
    const data = floats(16 * LARGE);
    const copied = solo.allReduce(data.fill(1), { scale: 2 });
    busyUntil(() => data.at(-1) === 2);
    await Promise.all([copied, solo.destroy()]);

    await cycle(0);
    await delay(1);

    const before = held();
    for (let index = 1; index < 30; index++) await cycle(index);
    await delay(1);
    assert.deepEqual(held(), before);
  }

  test('in one thread', async () => {
    const { status, stderr } = await runScript(`() => (${cycles})(() => initAll(3))`);
    assert.equal(status, 0, stderr);
  });

  test('among processes', async (t) => {
    const ids = Array.from({ length: 30 }, createUniqueId);
    const script = `(ids, rank) => (${cycles})(async () => [await init({ id: ids.pop(), rank, size: 2 })])`;
    assert.deepEqual(await each([0, 1], (rank) => startScript(t, 'process', script, [ids, rank]).exited), [0, 0]);
  });
});

test("a child's memory is returned while its parent lives", async (t) => {
  const parents = await localRanks(t, 3);
  const cycle = async () => {
    const children = await duplicate(t, parents);
    await each(children, (comm) => comm.allReduce(floats(LARGE)));
    await each(children, (comm) => comm.destroy());
    return [sharedBytes('job'), sharedMappings()];
  };
  // The parents' own staging fills as their splits go round it.
  for (let count = 0; count < 16; count++) await cycle();
  assert.deepEqual(await cycle(), await cycle());
});

test('a worker that ends leaves no shared memory in its process', async (t) => {
  const [local] = await localRanks(t, 1);
  await Promise.all([local.sendValue('', 0), local.destroy()]);
  const held = () => [descriptors().filter(({ target }) => target.includes('memfd:tsccl')).length, sharedMappings()];
  const before = held();
  const { comm, peers } = await withPeers(t, { mode: 'thread' }, (comm) =>
    comm.allReduce(comm.alloc('float32', LARGE)),
  );
  await comm.allReduce(floats(LARGE));
  await Promise.all([peers[1].exited, comm.destroy()]);
  assert.deepEqual(held(), before);
});
