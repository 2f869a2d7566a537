import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { hostname } from 'node:os';
import { describe, test } from 'node:test';
import { createUniqueId, init, initAll } from 'tsccl';
import { parseUniqueId } from '../dist/bootstrap/unique-id.js';
import { socketPath } from '../dist/sockets/gate.js';
import { assertFilled, assertPending, delay, descriptors, failure, PATIENCE, until } from './support/kit.js';
import { each, localRanks, MODES, onRanks, owned, runScript, setEnv, startScript } from './support/ranks.js';
import { knock } from './support/strangers.js';

/** Gives a function that joins a new job from this thread. */
function newJob(t, size, id = createUniqueId()) {
  const join = async (rank, options) => owned(t, [await init({ id, rank, size, timeout: PATIENCE, ...options })])[0];
  return Object.assign(join, { id, path: socketPath(parseUniqueId(id, 'id').place) });
}

function isListening({ path }) {
  return readFileSync('/proc/net/unix', 'utf8')
    .split('\n')
    .some((line) => line.includes(path.slice(1).replaceAll('\0', '')) && line.includes(' 00010000 '));
}

/** Ranks in this thread need nothing but turns of the event loop to reach their hub, however slowly those come. */
async function letJoin() {
  for (let turn = 0; turn < 40; turn++) await delay(2);
}

async function assertWorks(joining) {
  const comms = await Promise.all(joining);
  assertFilled(await each(comms, (comm) => comm.allReduce(1)), comms.length);
}

describe('init', () => {
  test('with no launcher makes a new world of one each time', async (t) => {
    const [first, second] = owned(t, [await init(), await init({ name: 'second' })]);
    const { rank, size, localRank, localSize, nodeCount, parentRanks, error } = first;
    assert.deepEqual(
      [rank, size, localRank, localSize, nodeCount, parentRanks, error],
      [0, 1, 0, 1, 1, [null], undefined],
    );
    await first.destroy();
    assert.equal(second.config.name, 'second');
    assert.equal(second.allReduceSync(4), 4);
  });

  for (const mode of MODES) {
    test(`in ${mode} ranks makes a new communicator each time, also several at once`, async () => {
      const seen = await onRanks({ ranks: 3, mode }, async (world) => {
        await failure(init({ maxCTAs: world.rank + 1, minCTAs: world.rank + 1 }), 'Mismatch');
        const comms = [await init(), ...(await Promise.all([init({ minCTAs: 2 }), init({ minCTAs: 3 })]))];
        const sums = await Promise.all(comms.map((comm) => comm.allReduce(comm.channels)));
        return { sums, pid: process.pid, pids: comms[2].peers.map(({ pid }) => pid), rank: comms[2].rank };
      });
      const pids = seen.map(({ pid }) => pid);
      assert.deepEqual(
        seen,
        pids.map((pid, rank) => ({ sums: [3, 6, 9], pid, pids, rank })),
      );
    });
  }

  test('joins ranks in processes, workers and this thread in one job', async (t) => {
    const join = newJob(t, 4);
    const body = async (id, rank) => assert.equal(await (await init({ id, rank, size: 4 })).allReduce(rank), 6);
    const others = MODES.map((mode, rank) => startScript(t, mode, body, [join.id, rank]).exited);
    assert.deepEqual(await each([2, 3], async (rank) => (await join(rank)).allReduce(rank)), [6, 6]);
    assert.deepEqual(await Promise.all(others), [0, 0]);
  });

  test('waits for a late rank 0', async (t) => {
    const join = newJob(t, 3);
    const early = [join(1), join(2)];
    await delay(300);
    await assertWorks([...early, join(0)]);
  });

  test('keeps jobs apart, and lets an id be used again', async (t) => {
    const [a, b] = [newJob(t, 2), newJob(t, 2)];
    const comms = await Promise.all([a(0), b(1), b(0), a(1)]);
    assert.deepEqual(await each(comms, (comm, index) => comm.allReduce(10 ** index)), [1001, 110, 110, 1001]);
    await assertWorks([a(1), a(0)]);
  });

  test('refuses bad arguments by name, and never shows an id', async () => {
    const id = createUniqueId();
    for (const [name, options] of [
      ['config', 5],
      ['id', { rank: 0, size: 2 }],
      ['id', { id: id.slice(0, -1), rank: 0, size: 2 }],
      ['size', { id, rank: 0 }],
      ...[0, 1.5, '2', 1e6].map((size) => ['size', { id, rank: 0, size }]),
      ...[undefined, -1, 2, '0'].map((rank) => ['rank', { id, rank, size: 2 }]),
      ['signal', { signal: {} }],
      ['timeout', { timeout: -1 }],
      ['ranks', { ranks: 2 }],
    ]) {
      const { message } = await failure(init(options), 'InvalidArgument', new RegExp(`\`${name}\``));
      assert.ok(!message.includes(id.slice(-30, -1)));
    }
    await failure(init(id), 'InvalidArgument', /^(?!.*tsccl:).*`config`/);
    for (const size of [undefined, 0, 1.5, '2', 1e6]) await failure(initAll(size), 'InvalidArgument', /`size`/);
    await failure(initAll(2, { maxCTAs: 0 }), 'InvalidArgument', /`maxCTAs`/);
  });

  test("never takes part of a launcher's job for a world of one", async (t) => {
    await t.test('ours', async (t) => {
      setEnv(t, { TSCCL_RANK: '1', TSCCL_SIZE: '2' });
      await failure(init(), 'InvalidArgument', /TSCCL_ID/);
    });
    setEnv(t, { WORLD_SIZE: '2' });
    await failure(init(), 'InvalidUsage', /WORLD_SIZE/);
  });

  test('initAll gives the ranks in order', async (t) => {
    const comms = await localRanks(t, 40);
    assert.deepEqual(
      comms.map(({ rank, localRank, size }) => [rank, localRank, size]),
      comms.map((_, rank) => [rank, rank, 40]),
    );
    await assertWorks(comms);
  });
});

describe('a job that cannot form', () => {
  test('times out on every rank, listing the missing ones', async (t) => {
    const join = newJob(t, 6);
    const patient = [join(0), join(4)].map((joining) => failure(joining, 'Timeout', /ranks 2-3, 5/, [2, 3, 5]));
    await letJoin();
    await Promise.all([...patient, failure(join(1, { timeout: 900 }), 'Timeout', /900 ms.*ranks 2-3, 5/, [2, 3, 5])]);
  });

  test('names rank 0 if that is missing', async (t) => {
    await failure(newJob(t, 2)(1, { timeout: 20 }), 'Timeout', /rank 0/, [0]);
  });

  test('warns once after 30 s and gives up after 2 minutes', async () => {
    const { status, stderr } = await runScript(async () => {
      // Long timers run a hundred times as fast.
      const real = setTimeout;
      globalThis.setTimeout = (action, ms) => real(action, ms > 10_000 ? ms / 100 : ms);
      const join = (config) => init({ id: createUniqueId(), rank: 0, size: 3, ...config });
      const endless = join({ timeout: Infinity });
      await failure(join(), 'Timeout', /120000 ms/);
      await assertPending(endless);
      process.exit();
    });
    assert.equal(status, 0, stderr);
    assert.match(stderr, /^\s+.* NCCL WARN Still waiting for .* to join\n$/);
  });

  for (const twin of [0, 1]) {
    test(`fails at once if two processes claim rank ${twin}, with their host and pids`, async (t) => {
      const join = newJob(t, 3);
      const claim = (id, rank) => failure(init({ id, rank, size: 3 }), 'InvalidUsage', /claim rank/, [rank]);
      const mine = [join(0), join(1)].map((joining) => failure(joining, 'InvalidUsage', /claim rank/, [twin]));
      await letJoin();
      const { pid, exited } = startScript(t, 'process', claim, [join.id, twin]);
      for (const { message } of await Promise.all(mine)) {
        for (const claimant of [pid, process.pid]) assert.ok(message.includes(`pid ${claimant} on ${hostname()}`));
      }
      assert.equal(await exited, 0);
    });
  }

  test('fails at once if a rank gives another size', async (t) => {
    const join = newJob(t, 4);
    const message = new RegExp(`Rank 4 \\(pid ${process.pid} on .*5 ranks.*4`);
    await each([join(0), join(4, { size: 5 })], (joining) => failure(joining, 'InvalidUsage', message, [4]));
  });

  test('fails if a rank that had joined is killed', async (t) => {
    const join = newJob(t, 3);
    const body = async (module, id) => {
      const { Rendezvous } = await import(module);
      await Rendezvous.join({ id, rank: 1, size: 3 }, { timeout: PATIENCE });
      process.kill(process.pid, 'SIGKILL');
    };
    const module = import.meta.resolve('../dist/bootstrap/rendezvous.js');
    const { pid } = startScript(t, 'process', body, [module, parseUniqueId(join.id, 'id')]);
    await failure(join(0), 'RemoteError', new RegExp(`Rank 1 \\(pid ${pid} .*has gone`), [1]);
  });

  test('is given up by a signal, which frees its socket and tells the others', async (t) => {
    await localRanks(t, 1);
    const sockets = () => descriptors().filter(({ target }) => /socket:/.test(target)).length;
    const before = sockets();
    for (const quitter of [0, 1]) {
      const join = newJob(t, 3);
      const controller = new AbortController();
      const joining = [quitter, 1 - quitter].map((rank) =>
        join(rank, rank === quitter && { signal: controller.signal }),
      );
      await letJoin();
      assert.ok(isListening(join));
      controller.abort('no longer wanted');
      const [own] = await Promise.all([
        failure(joining[0], 'Aborted'),
        failure(joining[1], 'RemoteError', /aborted/, [quitter]),
      ]);
      assert.equal(own.cause, 'no longer wanted');
      assert.ok(!isListening(join));
      await assertWorks([join(0), join(1), join(2)]);
    }
    await until(() => sockets() <= before);
    await failure(init({ signal: AbortSignal.abort() }), 'Aborted');
  });

  test('heeds the signal and the timeout of an init that waits behind another', async (t) => {
    setEnv(t, { TSCCL_ID: createUniqueId(), TSCCL_RANK: '0', TSCCL_SIZE: '2' });
    const controller = new AbortController();
    const first = init({ signal: controller.signal, timeout: PATIENCE });
    await failure(init({ signal: AbortSignal.timeout(10) }), 'Aborted');
    await failure(init({ timeout: 10 }), 'Timeout');
    controller.abort();
    await failure(first, 'Aborted');
  });

  test('fails on settings that differ, naming the setting, its values and the ranks', async (t) => {
    const join = newJob(t, 3);
    const withVariable = (name, value) => (rank) => {
      process.env[name] = value;
      const joining = join(rank);
      delete process.env[name];
      return joining;
    };
    for (const [odd, message] of [
      [(rank) => join(rank, { algorithm: 'Ring' }), /NCCL_ALGO.* on ranks 0, 2 but .*Ring.* on rank 1/],
      [(rank) => join(rank, { protocol: 'Simple' }), /NCCL_PROTO.* on ranks 0, 2 but .*Simple.* on rank 1/],
      [(rank) => join(rank, { deterministic: true }), /deterministic.* false on ranks 0, 2 but true on rank 1/],
      [(rank) => join(rank, { minCTAs: 4 }), /channels.* 1 on ranks 0, 2 but 4 on rank 1/],
      [withVariable('NCCL_BUFFSIZE', '65536'), /NCCL_BUFFSIZE is unset on ranks 0, 2 but 65536 on rank 1/],
      [withVariable('RCCL_DDA_THRESHOLD', '4096'), /RCCL_DDA_THRESHOLD .* 4096 on rank 1/],
    ]) {
      await each([join(0), odd(1), join(2)], (joining) => failure(joining, 'Mismatch', message, [1]));
    }
    const comms = await Promise.all([join(0), join(1, { name: 'free to differ', timeout: Infinity }), join(2)]);
    const split = (comm, rank) => comm.split({ color: 0, config: rank === 1 ? { algorithm: 'Ring' } : {} });
    await each(comms, (comm, rank) => failure(split(comm, rank), 'Mismatch', /NCCL_ALGO/, [1]));
    await assertWorks(comms);
  });
});

test('ranks with different cores and transports choose alike from 8 B to 64 MiB', async (t) => {
  const id = createUniqueId();
  const body = async (id, rank) => {
    const comm = await init({ id, rank, size: 3, timeout: PATIENCE });
    const data = comm.alloc('float32', 16 * MiB);
    for (let length = 2; length <= data.length; length *= length < MiB ? 2 : 4) {
      assertFilled(comm.allReduceSync(data.subarray(0, length).fill(rank + 1)), 6);
    }
  };
  const core = /Cpus_allowed_list:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))[1];
  const options = [
    {},
    { execPath: 'taskset', execArgv: ['-c', core, process.execPath] },
    { env: { ...process.env, NCCL_P2P_DISABLE: '1' } },
  ];
  assert.deepEqual(
    await each(options, (own, rank) => startScript(t, 'process', body, [id, rank], own).exited),
    [0, 0, 0],
  );
});

describe("a stranger at the job's socket", () => {
  /** Runs `visit` while a job waits for its last rank, and then sees that the job forms. */
  async function whileForming(t, visit) {
    const join = newJob(t, 3);
    const early = [join(0), join(1)];
    await until(() => isListening(join));
    await visit(join);
    await assertPending(...early);
    await assertWorks([...early, join(2)]);
  }

  test('with the wrong secret takes no rank, and is told why', (t) =>
    whileForming(t, async ({ id }) => {
      const forged = id.replace(/[^:]+$/, createUniqueId().split(':').at(-1));
      for (const rank of [0, 1, 2]) await failure(init({ id: forged, rank, size: 3 }), 'InvalidUsage', /secret/);
    }));

  test('that sends garbage is dropped, and learns nothing', (t) =>
    whileForming(t, async ({ path }) => {
      const garbage = [`GET / HTTP/1.1\r\nHost: ${'x'.repeat(80)}\r\n\r\n`, Buffer.alloc(1_000_000, 255)];
      for (const answer of await each(garbage, (bytes) => knock(path, bytes))) {
        // A random challenge, and zeros in place of a proof.
        assert.ok(answer.length <= 64);
        assertFilled(answer.subarray(32), 0);
      }
      connect(path).destroy();
    }));

  test('that stays silent or stops halfway holds nothing up, and is dropped', async (t) => {
    let dropped;
    await whileForming(t, ({ path }) => {
      dropped = each(['', 'half a challenge', Buffer.alloc(40)], (bytes) => knock(path, bytes));
    });
    for (const answer of await dropped) assert.ok(answer.length <= 32);
  });

  const skip = process.getuid() !== 0 && 'only root can start a process as another user';
  test('of another user is dropped, and learns nothing', { skip }, (t) =>
    whileForming(t, async ({ path }) => {
      const script = `const { connect } = require('node:net');
        (${knock})(${JSON.stringify(path)}, Buffer.alloc(200, 1)).then((answer) => {
          process.exitCode = answer.length >= 32 && answer.subarray(32).every((byte) => byte === 0) ? 0 : 1;
        });`;
      const stranger = spawn(process.execPath, ['-e', script], { uid: 65534, gid: 65534, cwd: '/', stdio: 'inherit' });
      assert.deepEqual(await once(stranger, 'exit'), [0, null]);
    }),
  );
});
