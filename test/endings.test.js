// However ranks end, wherever they run, the others are told who it was and nothing is left behind.
import assert from 'node:assert/strict';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import fc from 'fast-check';

import { findQuota } from '../dist/os/quota.js';
import { noHosts } from './support/hosts.js';
import { assertFilled, delay, descriptors, failure, floats, LARGE, sharedMappings } from './support/kit.js';
import { NET } from './support/network.js';
import { CLI, fixture, hasEnded, start, startNode, until } from './support/processes.js';
import { each, runScript, withPeers } from './support/ranks.js';

const env = { ...process.env, ...NET };
const SETUPS = { threads: { mode: 'thread' }, processes: {}, sockets: { env } };

function scratch(t) {
  const folder = mkdtempSync(join(tmpdir(), 'endings-'));
  t.after(() => rmSync(folder, { recursive: true }));
  return folder;
}

for (const [name, setup] of Object.entries(SETUPS)) {
  describe(`over ${name}`, { concurrency: true }, () => {
    test('a rank that exits is named by every call, which shows where all of them were', async (t) => {
      const { comm, peers } = await withPeers(t, { ...setup, size: 4 }, async (comm) => {
        await comm.barrier();
        if (comm.rank === 2) process.exit(await comm.recvValue(0));
        const pending = Array.from({ length: 10 }, () => comm.allReduce(floats(LARGE)));
        await Promise.all(pending.map((call) => failure(call, 'RemoteError', /Rank 2 closed/, [2])));
        await failure(comm.barrier(), 'RemoteError', /Rank 2 closed/, [2]);
      });
      await comm.barrier();
      await comm.sendValue(0, 2);
      const record =
        /\nLast calls:\n(.*\n)* {2}rank 2: closed after number 1, barrier\(\); last received a value from rank 0/;
      await failure(() => comm.allReduceSync(floats(LARGE)), 'RemoteError', record, [2]);
      assert.deepEqual(await each(peers.slice(1), ({ exited }) => exited), [0, 0, 0]);
    });

    test('a rank that is busy is late, and not dead', async (t) => {
      const options = { ...setup, env: { ...(setup.env ?? process.env), TSCCL_HEARTBEAT_TIMEOUT: '100' }, size: 3 };
      const { comm } = await withPeers(t, options, async (comm) => {
        const pause = (ms) => comm.rank === 2 && Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
        pause(300);
        await comm.barrier();
        pause(PATIENCE);
        await comm.barrier().catch(() => {});
      });
      await comm.barrier();
      const late = /rank 2 has not entered operation number 2.*\nLast calls:\n {2}ranks 0-1: in number 2/;
      await failure(comm.barrier({ timeout: 1000 }), 'Timeout', late, [2]);
    });

    test('survivors may abort a parent and its children in any order, twice, or never', async (t) => {
      const { comm, peers } = await withPeers(t, { ...setup, size: 4 }, async (comm) => {
        const all = [comm, await comm.split({ color: 0 }), await comm.split({ color: 0 })];
        const pending = comm.rank === 3 ? [] : all.map((each) => assert.rejects(each.allReduce(floats(LARGE))));
        await comm.sendValue('ready', 0);
        await comm.recvValue(3).catch(() => {});
        if (comm.rank === 1) for (const each of [...all.reverse(), ...all]) each.abort();
        await Promise.all(pending);
        assert.ok(all.every(({ error }) => error));
      });
      const all = [comm, await comm.split({ color: 0 }), await comm.split({ color: 0 })];
      const pending = all.map((each) => assert.rejects(each.allReduce(floats(LARGE)), { name: 'CollectiveError' }));
      for (const peer of [1, 2, 3]) await comm.recvValue(peer);
      await peers[3].kill();
      for (const each of [...all, ...all]) each.abort();
      await Promise.all(pending);
      assert.deepEqual([await peers[1].exited, await peers[2].exited], [0, 0]);
    });
  });
}

for (const name of ['processes', 'sockets']) {
  test(`a rank that is stopped inside a collective is the only one named, over ${name}`, async (t) => {
    const { comm, peers } = await withPeers(t, { ...SETUPS[name], size: 4 }, async (comm) => {
      const sum = comm.allReduce(floats(4 * LARGE));
      await comm.sendValue('entered', 0);
      await sum.catch(() => {});
    });
    for (const peer of [1, 2, 3]) await comm.recvValue(peer);
    // By then the ranks have asked each other where they are, and this one has answered.
    await delay(300);
    process.kill(peers[2].pid, 'SIGSTOP');
    await failure(
      comm.allReduce(floats(4 * LARGE), { timeout: 1500 }),
      'Timeout',
      /rank 2 has (stopped in|not entered)/,
      [2],
    );
  });
}

describe('workers that are terminated while they wait leave nothing', () => {
  const ROUNDS = Number(process.env.TEST_EXHAUSTIVE ? 100 : 4);
  for (const [name, variables] of Object.entries({ 'shared memory': {}, sockets: NET })) {
    test(`over ${name}`, async (t) => {
      const round = async (index) => {
        const options = { mode: 'thread', env: { ...process.env, ...variables }, args: [index] };
        const { comm, peers } = await withPeers(t, options, async (comm, index) => {
          await comm.allReduce(comm.alloc('float32', LARGE));
          await (index % 2 ? comm.recvValueSync(0) : comm.recvValue(0));
        });
        await comm.allReduce(floats(LARGE));
        await delay(index % 7);
        await peers[1].kill();
        await failure(comm.barrier(), 'RemoteError', /Rank 1 died/, [1]);
        await comm.destroy();
      };
      // Only a rank that shared memory with the worker can unmap its last page.
      const mappings = variables === NET ? () => 0 : sharedMappings;
      const held = () => [descriptors().length, mappings(), readdirSync('/proc/self/task').length];
      await round(0);
      await delay(100);
      const before = held();
      for (let index = 1; index <= ROUNDS; index++) await round(index);
      await until(() => held().every((count, index) => count <= before[index]));
    });
  }

  test('and a process may exit while its workers wait', async () => {
    const { status } = await runScript(async () => {
      const { Worker } = await import('node:worker_threads');
      const job = { id: createUniqueId(), size: 3 };
      const body = 'async (job) => (await init(job)).recvValueSync(0)';
      for (const rank of [1, 2]) new Worker(process.argv[1], { argv: [body, JSON.stringify([{ ...job, rank }])] });
      await init({ ...job, rank: 0 });
      await delay(100);
      process.exit(5);
    });
    assert.equal(status, 5);
  });
});

test('killing the launcher and its ranks at any moment leaves no file and no process', async (t) => {
  const folder = scratch(t);
  const shared = readdirSync('/dev/shm');
  const script = String(async () => {
    const comm = await init();
    for (;;) await comm.allReduce(comm.alloc('float32', LARGE));
  });
  const moments = fc.sample(fc.noBias(fc.nat(900)), { seed: 1, numRuns: process.env.TEST_EXHAUSTIVE ? 50 : 4 });
  for (const ms of moments) {
    const { child, ended } = startNode(t, [CLI, 'run', '-n', '2', fixture('ranks/script.js'), script, '[]'], {
      TMPDIR: folder,
    });
    await delay(ms);
    const ranks = readFileSync(`/proc/${child.pid}/task/${child.pid}/children`, 'utf8').split(' ').filter(Boolean);
    child.kill('SIGKILL');
    if (ms % 2 === 0) for (const pid of ranks) if (!hasEnded(pid)) process.kill(Number(pid), 'SIGKILL');
    await ended;
    await until(() => ranks.every(hasEnded));
  }
  assert.deepEqual(readdirSync(folder), []);
  assert.deepEqual(
    readdirSync('/dev/shm').filter((name) => /tsccl/.test(name) && !shared.includes(name)),
    [],
  );
});

test('the size of /dev/shm does not matter', { skip: noHosts }, async (t) => {
  const script = String(async () => {
    const comm = await init();
    assertFilled(await comm.allReduce(comm.alloc('float32', 4 * LARGE).fill(1)), 4);
    assertFilled(await comm.allReduce(floats(4 * LARGE, 1)), 4);
    assert.equal(comm.peers[1].transport, 'P2P');
  });
  const job = [process.execPath, CLI, 'run', '-n', '4', fixture('ranks/script.js'), script, '[]'];
  const mount = 'mount -t tmpfs -o ro,size=1m tmpfs /dev/shm && exec "$@"';
  const { status, stderr } = await start(t, ['unshare', '--mount', 'sh', '-c', mount, 'sh', ...job]).ended;
  assert.deepEqual([status, stderr], [0, '']);
});

describe('too few cores', () => {
  test('8 ranks on one core get through 10,000 all-reduces', async (t) => {
    const script = String(async () => {
      const comm = await init();
      for (let count = 0; count < 10_000; count++) assert.equal(comm.allReduceSync(count), 8 * count);
    });
    const core = /Cpus_allowed_list:\s*(\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))[1];
    const job = [process.execPath, CLI, 'run', '-n', '8', fixture('ranks/script.js'), script, '[]'];
    assert.equal((await start(t, ['taskset', '-c', core, ...job]).ended).status, 0);
  });

  test('the quota is the lowest of a control group and those above it, in either version', (t) => {
    const root = scratch(t);
    const files = {
      'cpu.max': 'max 100000\n',
      'pod/cpu.max': '50000 100000\n',
      'pod/job/cpu.max': '300000 100000\n',
      'cpu,cpuacct/cpu.cfs_quota_us': '150000\n',
      'cpu,cpuacct/cpu.cfs_period_us': '100000\n',
      'cpu,cpuacct/free/cpu.cfs_quota_us': '-1\n',
    };
    for (const [path, text] of Object.entries(files)) {
      mkdirSync(join(root, path, '..'), { recursive: true });
      writeFileSync(join(root, path), text);
    }
    const quotaIn = (membership) => {
      writeFileSync(join(root, 'membership'), membership);
      return findQuota(root, join(root, 'membership'));
    };
    assert.deepEqual(quotaIn('0::/pod/job\n'), { group: '/pod', cores: 0.5 });
    assert.deepEqual(quotaIn('4:memory:/pod\n3:cpu,cpuacct:/free\n'), { group: '/', cores: 1.5 });
    assert.equal(quotaIn('0::/other\n'), undefined);
  });

  test('ranks under a quota of half a core do not use it up in waiting', { skip: noHosts }, async (t) => {
    const script = String(async () => {
      const comm = await init();
      const before = process.cpuUsage();
      // Each wait is shorter than a rank with a core of its own would spin for.
      for (let count = 0; count < 1000; count++) {
        if (comm.rank === 0) busy(0.8);
        comm.barrierSync();
      }
      const { user, system } = process.cpuUsage(before);
      if (comm.rank === 1) console.log(comm.topology.path.latency, (user + system) / 1000);
    });
    const job = [process.execPath, CLI, 'run', '-n', '2', fixture('ranks/script.js'), script, '[]'];
    const fake = 'mount -t tmpfs tmpfs /sys/fs/cgroup && echo 50000 100000 > /sys/fs/cgroup/cpu.max && exec "$@"';
    const { stdout } = await start(t, ['unshare', '--mount', 'sh', '-c', fake, 'sh', ...job]).ended;
    const [latency, usedMs] = stdout.trim().split(' ').slice(-2).map(Number);
    // The tuner takes it for four threads on each core.
    assert.equal(latency, 8);
    assert.ok(usedMs < 400, `it used ${usedMs} ms in waiting for 800`);
  });
});
