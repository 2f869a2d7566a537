// `tsccl status`, on live jobs. Other tests' jobs may be running too, so these look at theirs by pid.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { readdirSync, readlinkSync, statSync } from 'node:fs';
import { describe, test } from 'node:test';
import { createUniqueId } from 'tsccl';
import { findHolders } from '../dist/cli/status/holders.js';
import { PATIENCE } from './support/kit.js';
import { CLI, fixture, startNode, stateOf, until } from './support/processes.js';

function node(...args) {
  return new Promise((resolve) => {
    execFile(process.execPath, args, (error, stdout, stderr) => resolve({ code: error?.code ?? 0, stdout, stderr }));
  });
}

const status = (...args) => node(CLI, 'status', ...args.map(String));

/** Starts `body(comm)` on ranks that then stay, and gives their pids once all have joined. */
async function startJob(t, envs, body, config = {}) {
  const job = { id: createUniqueId(), size: envs.length, ...config };
  const script = `async (job) => {
    const comm = await init(job);
    console.log('joined');
    setInterval(() => {}, 1000);
    await (${body})(comm);
  }`;
  const ranks = envs.map((env, rank) =>
    startNode(t, [fixture('ranks/script.js'), script, JSON.stringify([{ ...job, rank }])], env),
  );
  await until(() => ranks.every(({ output }) => output.stdout));
  return ranks.map(({ child }) => child.pid);
}

/** The job of a process, once it is as described. */
async function jobWhen(pid, condition) {
  for (const deadline = Date.now() + PATIENCE; ; ) {
    const { stdout, stderr } = await status('--json', '--pid', pid);
    const [job] = JSON.parse(stdout).jobs;
    if (job && condition(job)) return job;
    assert.ok(Date.now() < deadline, `never happened: ${condition}\n${stdout}${stderr}`);
  }
}

const statesOf = ({ communicators }) => communicators.map(({ ranks }) => ranks.map(({ state }) => state)).join(' | ');

function sharedBlocks(pid) {
  const paths = readdirSync(`/proc/${pid}/fd`).map((fd) => `/proc/${pid}/fd/${fd}`);
  return paths.filter((path) => readlinkSync(path).includes('memfd:tsccl')).map((path) => statSync(path).blocks);
}

describe('tsccl status', { concurrency: 2 }, () => {
  test('names a rank that is late, then stopped, then dead', async (t) => {
    const name = 'a\u001b[2J\n\u009b\u202eb';
    const body = async (comm) => {
      await comm.allReduce(floats(8));
      if (comm.rank === 0) await comm.send(floats(3), 2);
      if (comm.rank === 2) await comm.recv(floats(3), 0);
      else await failure(() => comm[comm.rank === 0 ? 'barrier' : 'barrierSync'](), 'RemoteError');
    };
    const pids = await startJob(t, [{}, {}, {}], body, { name });
    const late = await jobWhen(pids[1], (job) => statesOf(job) === 'waiting,waiting,running');
    const [{ id, ranks, ...comm }] = late.communicators;
    assert.deepEqual(comm, { name, size: 3, elsewhere: [], failure: null });
    assert.deepEqual(late.holdingUp, [{ communicator: id, rank: 2 }]);
    assert.deepEqual(
      ranks.map(({ pid, position, lastMessage }) => [pid, position, lastMessage]),
      [
        [pids[0], 'in number 2, barrier()', 'sent 3 × float32 to rank 2'],
        [pids[1], 'in number 2, barrier()', null],
        [pids[2], 'after number 1, allReduce(8 × float32, sum)', 'received 3 × float32 from rank 0'],
      ],
    );
    assert.deepEqual(ranks[1].recentCalls, [
      { number: 1, call: 'allReduce(8 × float32, sum)', finished: true },
      { number: 2, call: 'barrier()', finished: false },
    ]);
    assert.ok(Date.now() - Date.parse(ranks[1].waits[0].since) < PATIENCE);

    process.kill(pids[2], 'SIGSTOP');
    await until(() => stateOf(pids[2]) === 'T');
    const before = sharedBlocks(pids[2]);
    const { code, stdout } = await status('--pid', pids[0]);
    assert.equal(code, 0);
    assert.match(stdout, new RegExp(`^Job 1: Held up for [\\d.]+ s by rank 2 \\(pid ${pids[2]}, stopped\\)\\.\n`));
    assert.match(stdout, /\n {2}1 +\d+ +waiting +in number 2, barrier\(\) +- +[\d.]+ s for rank 2\n/);
    assert.ok(stdout.includes(String.raw`"a\u001b[2J\u000a\u009b\u202eb"`), stdout);
    assert.deepEqual(sharedBlocks(pids[2]), before);

    process.kill(pids[2], 'SIGKILL');
    const failed = await jobWhen(pids[0], (job) => statesOf(job) === 'running,running,dead');
    assert.match(failed.communicators[0].failure.message, /^Rank 2 died after 1 operations/);
  });

  test('follows a wait across communicators and nodes', async (t) => {
    const nodes = ['a', 'b', 'b'].map((NCCL_HOSTID) => ({ NCCL_HOSTID }));
    const pids = await startJob(t, nodes, async (comm) => {
      const pair = await comm.split({ color: comm.rank === 0 ? null : 0, config: { name: 'pair' } });
      if (comm.rank === 0) comm.recvValueSync(1);
      if (comm.rank === 1) pair.barrierSync();
      await comm.destroy();
    });
    const job = await jobWhen(pids[0], (job) => statesOf(job) === 'waiting,waiting,closed | waiting,running');
    assert.deepEqual(job.pids, pids);
    assert.match(job.summary, new RegExp(`by rank 1 of "pair" \\(pid ${pids[2]}, running\\)\\.$`));
    assert.equal(job.communicators[0].ranks[0].waits[0].call, 'a receive of a value from rank 1');

    process.kill(pids[0], 'SIGKILL');
    await jobWhen(pids[1], (job) => statesOf(job).startsWith('unseen,waiting,closed'));
  });

  test("shows nobody another user's job", { skip: process.getuid() !== 0 && 'needs root' }, async (t) => {
    const [pid] = await startJob(t, [{}], () => {});
    // The command's files may be where only root can read them, so it is loaded first.
    const script = `const { ownProcesses } = await import('${new URL('../dist/cli/status/processes.js', import.meta.url)}');
      const { status } = await import('${new URL('../dist/cli/status/status.js', import.meta.url)}');
      const sees = () => ownProcesses().some(({ pid }) => pid === ${pid});
      console.log(sees());
      process.setgid(54321);
      process.setuid(54321);
      status({ pid: ${pid} });
      // It is the kernel that refuses, and not only the command.
      process.geteuid = () => 0;
      console.log(sees());`;
    assert.deepEqual(await node('--input-type=module', '-e', script), {
      code: 1,
      stdout: 'true\nfalse\n',
      stderr: `Process ${pid} is another user's; run this command as that user.\n`,
    });
  });

  test('says when there is no job, and refuses a bad pid', async () => {
    const [none, bad] = await Promise.all([status('--json', '--pid', process.pid), status('--pid', '12x')]);
    assert.deepEqual(JSON.parse(none.stdout), { jobs: [], unjoined: [] });
    assert.deepEqual([none.code, none.stderr], [1, `Process ${process.pid} has no rank of a tsccl job.\n`]);
    assert.equal(bad.code, 2);
    assert.match(bad.stderr, /'12x' is invalid. It must be the id of a process/);
  });

  test('tells apart a cycle, a slow transfer, a rank stopped inside a call, and one elsewhere', () => {
    const summary = (stuck, ...ranks) => {
      const rows = ranks.map(([state, on], rank) => ({ rank, thread: rank, state, waits: [{ on, seconds: 2 }] }));
      return findHolders([{ id: '0x1', name: null, ranks: rows }], () => stuck).summary;
    };
    assert.equal(summary(true, ['waiting', [1]], ['waiting', [0]]), 'Ranks have waited on each other for 2.0 s.');
    assert.equal(summary(false, ['waiting', [1]], ['waiting', [0]]), 'No rank is holding the others up.');
    assert.equal(summary(false, ['waiting', []], ['stopped', []]), 'Held up for 2.0 s by rank 1 (stopped).');
    assert.equal(
      summary(true, ['waiting', [1]], ['waiting', [2, 3]]),
      'Held up for 2.0 s by ranks 2-3 (on another machine).',
    );
  });
});
