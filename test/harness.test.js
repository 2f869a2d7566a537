import assert from 'node:assert/strict';
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, test as plainTest } from 'node:test';
import { pathToFileURL } from 'node:url';
import {
  fillPattern,
  findWrong,
  isPowerOfTwo,
  logHasLineContainingBoth,
  TRANSPORT_SIZES,
  test,
  verifyPattern,
} from 'tsccl/test';
import { groupByNode, placeRank } from '../dist/test/nodes.js';
import { ranksToStart, specsOf } from '../dist/test/options.js';
import { unmetRequirements } from '../dist/test/requirements.js';
import { CLI, fixture, startNode } from './support/processes.js';

const REPORTER = `--test-reporter=${pathToFileURL(fixture('harness/reporter.js'))}`;
const count = (text, part) => text.split(part).length - 1;

/** Runs a file of tests, under `tsccl run` if `ranks` is given. */
async function runFile(t, name, ranks) {
  const logs = mkdtempSync(join(tmpdir(), 'tsccl-harness-%p-'));
  t.after(() => rmSync(logs, { recursive: true }));
  const launcher = ranks ? [CLI, 'run', '-n', String(ranks)] : [];
  const loader = name.endsWith('.ts') ? ['--import', 'tsx'] : [];
  const env = { NODE_OPTIONS: REPORTER, RCCL_TEST_LOG_DIR: logs };
  const run = await startNode(t, [...loader, ...launcher, fixture(`harness/${name}`)], env).ended;
  const results = Array.from(run.stdout.matchAll(/RESULT (.*)/g), (match) => JSON.parse(match[1]));
  const files = readdirSync(logs).sort();
  return { ...run, results, files, logs: files.map((file) => readFileSync(join(logs, file), 'utf8')) };
}

/** Each test must have been reported once, with a status and text that match. */
function assertResults({ results, stderr }, expected) {
  assert.deepEqual(
    results.map(({ name }) => name),
    Object.keys(expected),
    stderr,
  );
  for (const { name, status, text = '' } of results)
    assert.match(`${status}: ${text}`, expected[name], `${name}: ${status}: ${text}`);
}

describe('tests that must not pass', { concurrency: true, timeout: 120_000 }, () => {
  plainTest('only the ranks that a test kills are excused', async (t) => {
    assertResults(await runFile(t, 'faults.js'), {
      'a survivor fails': /^failed: rank 1: after the kill$/,
      'a rank dies unasked': /^failed: rank 1 was killed by SIGKILL$/,
      'nobody is left': /^failed: The test killed all its ranks/,
    });
  });

  for (const ranks of [undefined, 3]) {
    plainTest(`fail or skip once, ${ranks ? 'under a launcher' : 'on ranks of their own'}`, async (t) => {
      const run = await runFile(t, 'outcomes.js', ranks);
      assertResults(run, {
        throws: /^failed: rank 1: wrong on one rank/,
        'times out': /^failed: Timed out after 300 ms: rank 1 had not finished$/,
        assertAll: ranks
          ? /^failed: rank 1: not on rank 1 \(also failed on rank 2\)$/
          : /^failed: rank 1: not on rank 1$/,
        'stray error': /^failed: rank 1: nobody awaits this$/,
        'bad config on one rank': /^failed: rank 1: .*maxCTAs/,
        'uneven calls': /^failed: .*reached the end of the test, but rank 1 reached barrier\(\)$/,
        'failed release': /^failed: rank 1: cannot release$/,
        'failed stream': /^failed: .*allReduce/s,
        skipIf: /^skipped: not today \(on rank 1\)$/,
        requires:
          /^skipped: REQUIREMENT NOT MET: Need at least 2 node\(s\), detected 1 nodes; .*Need at least 1 device/,
        'shared memory': /^skipped: SHM needs all the ranks on one node/,
        'counts (1 rank)': ranks ? /^skipped: Written for 1 rank\(s\); the launcher started 3$/ : /^passed/,
        'counts (3 ranks)': /^passed/,
        'leaves nothing': /^passed/,
      });
      assert.match(run.results[0].stack, /\n +at .*outcomes\.js:\d+/);
      for (const rank of [0, 1, 2]) assert.ok(run.stdout.includes(`[${rank}] TEST INFO released\n`), `rank ${rank}`);
      assert.ok(run.stdout.includes('[1] TEST INFO released after a failure\n'));
      assert.equal(run.logs.length, 3);
      for (const [rank, log] of run.logs.entries()) {
        assert.match(log, new RegExp(`^# "throws", rank ${rank}, pid \\d+\n.*Abort COMPLETE`, 's'));
        assert.ok(run.stderr.includes(run.files[rank]));
      }
      assert.equal(run.status, 1);
    });
  }

  plainTest('fail when a rank blocks, crashes or exits', async (t) => {
    const run = await runFile(t, 'losses.js');
    assertResults(run, {
      blocks: /^failed: Timed out after 200 ms: rank 1 did not respond$/,
      'is killed': /^failed: rank 1 was killed by SIGKILL$/,
      exits: /^failed: rank 1 exited with code 0 before it had finished$/,
      'is not defined in the ranks': /^failed: The ranks did not reach the test/,
      plain: /^passed/,
    });
    assert.equal(count(run.stdout, 'the plain test ran'), 1);
  });

  plainTest("end the launcher's job when a rank blocks", async (t) => {
    const { results, status } = await runFile(t, 'losses.js', 2);
    assert.equal(results[0].text, 'Timed out after 200 ms: rank 1 did not respond');
    assert.equal(results[1].text, 'Not run: a rank was lost in "blocks"');
    assert.notEqual(status, 0);
  });
});

describe('the context', { concurrency: 2 }, () => {
  plainTest('works without node:test, in TypeScript, with a log file for each rank', async (t) => {
    const { stdout, files, logs } = await runFile(t, 'other-framework.ts');
    assert.match(stdout, /^passed\n$/m);
    assert.deepEqual(
      files.map((file) => file.replace(/_pid\d+_typed.*/, '')),
      ['rccl_test_rank_0', 'rccl_test_rank_1'],
    );
    for (const log of logs) assert.match(log, /Init COMPLETE.*TEST INFO sum 2\n/s);
    assert.match(logs[0], /=== MPI Process Distribution ===\n.*\n.*Node 0 \(.*\): ranks 0, 1\n/);
    assert.doesNotMatch(stdout + logs[1], /hidden/);
    assert.doesNotMatch(logs[1], /Distribution/);
  });

  test('finds the nodes, as the communicator does, and votes', {
    ranks: 3,
    nodes: 2,
    placement: 'roundRobin',
  }, async (t) => {
    assert.deepEqual(
      t.nodes.map(({ ranks }) => ranks),
      [[0, 2], [1]],
    );
    const { nodeCount, localRank, localSize, peers } = await t.communicator();
    assert.deepEqual(
      [t.nodeCount, t.localRank, t.localSize, t.node],
      [nodeCount, localRank, localSize, peers[t.rank].node],
    );
    assert.deepEqual(await t.allGather(t.localRank), [0, 0, 1]);
    const votes = [t.allRanks(t.rank > 0), t.allRanks(true), t.anyRank(t.rank > 1), t.anyRank(false)];
    assert.deepEqual(await Promise.all(votes), [false, true, true, false]);
    await assert.rejects(t.assertAll(Promise.resolve(false)), /`condition` must be a plain value/);
  });

  test('creates communicators, and cleans up in order', async (t) => {
    t.setEnv({ NCCL_DEBUG: 'INFO', NCCL_DEBUG_SUBSYS: 'DESTROY' });
    await t.cleanup();
    const log = t.captureLog();
    const events = [];
    const destroyed = () => count(log.read(), '- Destroy COMPLETE');
    await assert.rejects(t.communicator({ maxCTAs: 0 }), { code: 'InvalidArgument' });
    const comm = await t.communicator({ maxCTAs: 4 });
    assert.equal(comm.config.maxCTAs, 4);
    t.defer(() => events.push(`${destroyed()} destroyed`));
    const child = t.use(await comm.split({ color: 0, key: t.rank }));
    t.use(null);
    t.defer(() => events.push('dismissed')).dismiss();
    const data = new Float32Array(1 << 20).fill(1);
    t.defer(() => events.push(`${destroyed()} destroyed, sum ${data.at(-1)}`));
    child.allReduce(data, { stream: t.stream });

    await t.cleanup();
    await t.cleanup();
    assert.deepEqual(events, ['0 destroyed, sum 2', '1 destroyed']);
    assert.equal(destroyed(), 2);
    assert.ok(logHasLineContainingBoth(log.read(), 'comm ', '- Destroy COMPLETE'));
    process.stdout.write(t.rank === 0 ? 'captured\n' : '');
    assert.equal(log.readOutput(), t.rank === 0 ? 'captured\n' : '');

    const env = t.setEnv({ NCCL_MAX_CTAS: '3', NCCL_DEBUG: undefined });
    assert.equal((await t.communicator()).config.maxCTAs, 3);
    assert.equal(process.env.NCCL_DEBUG, undefined);
    env[Symbol.dispose]();
    assert.deepEqual([process.env.NCCL_MAX_CTAS, process.env.NCCL_DEBUG], [undefined, 'INFO']);
  });

  test('takes each transport through setup, connect, transfer and free', { ranks: 3 }, async (t) => {
    for (const kind of ['P2P', 'SHM', 'NET']) {
      const link = await t.transport(kind);
      assert.deepEqual(link.stages, []);
      for (const bytes of [TRANSPORT_SIZES.small, TRANSPORT_SIZES.large]) {
        for (const options of [{}, { registered: true }, { shared: false }, { shared: false, registered: true }]) {
          const buffers = link.buffers(bytes, options);
          const expected = (index) => (link.previous * 100 + index) % 256;
          assert.ok(buffers.recv.every((byte, index) => byte !== expected(index)));
          await link.transfer(buffers);
          assert.ok(buffers.recv.every((byte, index) => byte === expected(index)));
        }
      }
      await link.free();
      for (const peer of [link.next, link.previous]) {
        const stages = link.stages.filter((done) => done.peer === peer).map(({ stage }) => stage);
        assert.deepEqual(stages, ['setup', 'connect', 'free']);
      }
    }
  });
});

describe('the parts', () => {
  plainTest('nodes are found for any placement', () => {
    const place = (size, nodes, placement) => {
      const hosts = Array.from({ length: size }, (_, rank) => placeRank(rank, size, nodes, placement).NCCL_HOSTID);
      return groupByNode(hosts)
        .map(({ ranks }) => ranks.join(''))
        .join(' ');
    };
    assert.equal(place(1, 1, 'block'), '0');
    assert.equal(place(5, 2, 'block'), '012 34');
    assert.equal(place(5, 4, 'block'), '01 2 3 4');
    assert.equal(place(4, 2, 'roundRobin'), '02 13');
    assert.equal(place(5, 2, 'roundRobin'), '024 13');
  });

  plainTest('requirements are inclusive, and each one that is not met is named', () => {
    const world = { ranks: 6, nodes: 3, devices: 0 };
    assert.deepEqual(unmetRequirements({ minRanks: 6, maxRanks: 6, minNodes: 3, maxNodes: 3 }, world), []);
    assert.deepEqual(unmetRequirements({ maxRanks: 0, maxNodes: 0, powerOfTwo: false }, world), []);
    assert.deepEqual(unmetRequirements({ powerOfTwo: true, oneRankPerNode: true }, { ranks: 4, nodes: 4 }), []);
    const requires = { minRanks: 7, maxRanks: 5, powerOfTwo: true, minNodes: 4, maxNodes: 1, oneRankPerNode: true };
    assert.deepEqual(unmetRequirements(requires, world), [
      'Need at least 7 processes, got 6',
      'Need at most 5 processes, got 6',
      'Need power-of-two processes, got 6 (not power of 2)',
      'Need at least 4 node(s), detected 3 nodes',
      'Need at most 1 node(s), detected 3 nodes; run all ranks on one node',
      'Need one process per node, got 6 on 3 nodes',
    ]);
    assert.deepEqual([-2, 0, 0.5, 1, 2, 3, 64].filter(isPowerOfTwo), [1, 2, 64]);
  });

  plainTest('the default number of ranks suits the requirements', () => {
    const counts = [{}, { nodes: 3 }, { requires: { minRanks: 5, powerOfTwo: true } }, { requires: { maxRanks: 1 } }];
    assert.deepEqual(
      counts.map((options) => ranksToStart(specsOf('', options)[0])),
      [2, 3, 8, 1],
    );
  });

  plainTest('bad options are refused by name', () => {
    for (const [options, message] of [
      [{ ranks: [] }, /`ranks`/],
      [{ ranks: [2, 0] }, /`ranks`/],
      [{ nodes: 1.5 }, /`nodes`/],
      [{ placement: 'random' }, /`placement`/],
      [{ timeout: 0 }, /`timeout`/],
      [{ env: { NCCL_MAX_CTAS: 4 } }, /`env.NCCL_MAX_CTAS`/],
      [{ requires: { minRank: 2 } }, /`requires` has no `minRank`/],
      [{ requires: { devices: -1 } }, /`requires.devices`/],
      [{ rank: 2 }, /`options` has no `rank`/],
    ]) {
      assert.throws(() => test('refused', options, () => {}), { code: 'InvalidArgument', message });
    }
  });

  plainTest('logHasLineContainingBoth looks at one line at a time', () => {
    assert.equal(logHasLineContainingBoth('a\nb\n', 'a', 'b'), false);
    assert.equal(logHasLineContainingBoth('x\nb a', 'a', 'b'), true);
    assert.equal(logHasLineContainingBoth('', 'a', 'b'), false);
  });

  plainTest('patterns report the first wrong index', () => {
    const pattern = (index) => 1e8 + index;
    for (const array of [Buffer.alloc(9), new Int16Array(9), new Float32Array(9), new BigInt64Array(9)]) {
      verifyPattern(fillPattern(array, pattern), pattern);
      const expected = array[4];
      array.fill(array[0], 4);
      array[4] = typeof expected === 'bigint' ? 77n : 77;
      assert.deepEqual(findWrong(array, pattern), { index: 4, actual: array[4], expected });
      assert.equal(findWrong(array, pattern, { samples: 4 }), undefined);
    }
    assert.throws(() => verifyPattern(Float64Array.of(1.000001, Number.NaN), 1), /Element 1 of 2 is NaN, not 1/);
    assert.equal(findWrong(Float64Array.of(1.000001), 1, { tolerance: 0 }).index, 0);
    assert.equal(findWrong(Int32Array.of(2), 1, { tolerance: 5 }).index, 0);
    assert.throws(() => verifyPattern(new Float32Array(0), 0), /`array` must be/);
    assert.throws(() => verifyPattern(new Int32Array(1), () => {}), /`pattern` must be/);
  });
});
