// Jobs on separate hosts made of namespaces: which ranks share memory, and what happens when a link is cut.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { createUniqueId } from 'tsccl';
import { makeHosts, noHosts, skippable } from './support/hosts.js';
import { assertFilled, delay, floats } from './support/kit.js';
import { fixture, start, until } from './support/processes.js';

const SCRIPT = fixture('ranks/script.js');

/** Runs `body(comm)` as one rank behind each prefix. What it returns is printed last, as JSON. */
function startRanks(t, prefixes, env, body) {
  const script = `async () => console.log(JSON.stringify(await (${body})(await init())))`;
  return prefixes.map((prefix, rank) =>
    start(t, [...prefix, process.execPath, SCRIPT, script, '[]'], {
      TSCCL_RANK: `${rank}`,
      TSCCL_SIZE: `${prefixes.length}`,
      TSCCL_TIMEOUT: '30000',
      ...env,
    }),
  );
}

async function resultsOf(ranks) {
  const endings = await Promise.all(ranks.map(({ ended }) => ended));
  for (const { status, stderr } of endings) assert.equal(status, 0, stderr);
  return endings.map(({ stdout, stderr }) => ({ ...JSON.parse(stdout.trim().split('\n').at(-1)), log: stderr }));
}

/** An id that is made on a host, so that it has that host's addresses. */
const idOn = (host) => host.run([process.execPath, SCRIPT, '() => process.stdout.write(createUniqueId())', '[]']);

async function describeJob(comm) {
  const sum = await comm.allReduce(comm.alloc('float32', 100_000).fill(1));
  assertFilled(sum, comm.size);
  return { transport: comm.peers[1 - comm.rank].transport, pids: comm.peers.map(({ pid }) => pid) };
}

skippable('ranks share memory only if they can', { skip: noHosts, concurrency: 2 }, () => {
  const logged = { NCCL_DEBUG: 'INFO' };

  test('not with the same host name on separate hosts', async (t) => {
    const { hosts } = await makeHosts(t, 2, { names: ['twin', 'twin'] });
    const env = { ...logged, TSCCL_ID: idOn(hosts[0]) };
    const [first] = await resultsOf(
      startRanks(
        t,
        hosts.map(({ prefix }) => prefix),
        env,
        describeJob,
      ),
    );
    assert.equal(first.transport, 'NET');
    assert.match(first.log, /Rank 0 reaches rank 1 by NET: another network namespace/);
  });

  test('but with other host names, another /dev/shm and the same pid', async (t) => {
    const setup = 'mount -t tmpfs tmpfs /dev/shm && echo "$0" > /proc/sys/kernel/hostname && exec "$@"';
    const prefix = (name) => ['unshare', '--uts', '--mount-proc', '--pid', '--kill-child', 'sh', '-c', setup, name];
    const env = { ...logged, TSCCL_ID: createUniqueId() };
    const [first] = await resultsOf(startRanks(t, ['one', 'two'].map(prefix), env, describeJob));
    assert.deepEqual([first.transport, first.pids], ['P2P', [1, 1]]);
    assert.match(first.log, /Rank 0 reaches rank 1 by shared memory/);
  });

  test('not as different users', async (t) => {
    const script = `async () => {
      const { init } = await import('tsccl');
      if (process.env.TSCCL_RANK === '1') process.seteuid(65534);
      console.log(JSON.stringify(await (${describeJob})(await init())));
    }`;
    const env = { ...logged, TSCCL_ID: createUniqueId(), TSCCL_SIZE: '2' };
    const ranks = ['0', '1'].map((TSCCL_RANK) =>
      start(t, [process.execPath, SCRIPT, script, '[]'], { ...env, TSCCL_RANK }),
    );
    const [first] = await resultsOf(ranks);
    assert.equal(first.transport, 'NET');
    assert.match(first.log, /by NET: another user/);
  });
});

/** Says when it is under way, and reduces until that fails or rank 0 reads a line. */
async function reduceOnAndOn(comm) {
  let stop = 0;
  process.stdin.on('data', () => stop++).unref();
  try {
    await comm.allToAll(floats(comm.size));
    console.log('under way');
    while ((await comm.allReduce(stop)) === 0) {
      assertFilled(await comm.allToAll(floats(50_000 * comm.size, 1)), 1);
      await delay(20);
    }
    return { code: 'none' };
  } catch ({ code, ranks, message }) {
    return { code, ranks, message };
  }
}

skippable('a link that is cut', { skip: noHosts, concurrency: true }, () => {
  async function underWay(t, count, TSCCL_HEARTBEAT_TIMEOUT) {
    const network = await makeHosts(t, count);
    const env = { TSCCL_ID: idOn(network.hosts[0]), TSCCL_HEARTBEAT_TIMEOUT };
    const ranks = startRanks(
      t,
      network.hosts.map(({ prefix }) => prefix),
      env,
      reduceOnAndOn,
    );
    await until(() => ranks.every(({ output }) => output.stdout.includes('under way')));
    return { ...network, ranks };
  }

  test('from a whole host has the others name its rank', async (t) => {
    const { hosts, cut, ranks } = await underWay(t, 3, '1000');
    cut(hosts[2]);
    const results = await resultsOf(ranks);
    assert.deepEqual(
      results.map(({ code }) => code),
      ['RemoteError', 'RemoteError', 'RemoteError'],
    );
    for (const { ranks, message } of results.slice(0, 2)) {
      assert.deepEqual(ranks, [2], message);
      assert.match(message, /no longer answers heartbeats|acknowledged nothing/);
    }
  });

  test('between two hosts that relay nothing to each other fails every rank, naming one end', async (t) => {
    const { hosts, cut, ranks } = await underWay(t, 5, '1000');
    cut(hosts[2], hosts[4]);
    for (const { code, message } of await resultsOf(ranks)) {
      assert.equal(code, 'RemoteError');
      assert.match(message, /Rank 2, .* cannot reach rank 4|Rank 4, .* cannot reach rank 2/);
    }
  });

  test('for less than the heartbeat timeout, or a rank that is stopped for longer, breaks nothing', async (t) => {
    const { hosts, cut, restore, ranks } = await underWay(t, 2, '3000');
    cut(hosts[1]);
    await delay(300);
    restore();
    ranks[1].child.kill('SIGSTOP');
    await delay(4000);
    ranks[1].child.kill('SIGCONT');
    ranks[0].child.stdin.write('stop\n');
    assert.deepEqual(
      (await resultsOf(ranks)).map(({ code, message }) => message ?? code),
      ['none', 'none'],
    );
  });
});
