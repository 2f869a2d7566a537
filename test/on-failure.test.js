import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { CollectiveError, launch } from 'tsccl';
import { sharedMappings } from './support/kit.js';
import { CLI, fixture, startNode } from './support/processes.js';

const SCRIPT = fixture('launch/recovers.js');
const SIDE_BY_SIDE = { concurrency: 3, timeout: 60_000 };

async function run(t, policy, ranks, options, ...args) {
  const words = [CLI, 'run', '-n', String(ranks), '--on-failure', policy, ...options, SCRIPT, ...args];
  const { status, stdout, stderr } = await startNode(t, words).ended;
  return { status, stderr, lines: stdout.split('\n').filter(Boolean).sort(), news: stderr.match(/^tsccl: .*/gm) };
}

for (const mode of [[], ['--threads']]) {
  const died = mode.length > 0 ? 'exited with code 137' : 'was killed by SIGKILL';

  describe(`tsccl run ${mode}`, SIDE_BY_SIDE, () => {
    test('continue shows a failure once, and the survivors make the job a success', async (t) => {
      const { status, lines, stderr } = await run(t, 'continue', 3, mode, 'shrinks');
      assert.match(stderr, /^tsccl: rank 1 failed:\nRangeError: the loss is not finite\n( +at .*\n)+$/);
      assert.deepEqual([status, lines], [0, ['[0] [0,2]', '[2] [0,2]']]);
    });

    test('replace starts a rank that the survivors let in, even for rank 0', async (t) => {
      const { status, lines, news } = await run(t, 'replace', 3, mode, 'grows');
      assert.deepEqual(news, [`tsccl: rank 0 ${died}`, 'tsccl: replacing rank 0 (restart 1 of 10)']);
      assert.deepEqual([status, lines], [0, [0, 1, 2].map((rank) => `[${rank}] [[1,0],[2,1],[0,null]]`)]);
    });

    test('a rank that dies before init fails the job at once', async (t) => {
      const { status, stderr } = await run(t, mode.length > 0 ? 'continue' : 'replace', 3, mode, 'shrinks', '1');
      assert.match(stderr, /Rank 1 exited without making this call to init/);
      assert.equal(status, 137);
    });
  });
}

describe('a job that goes on', SIDE_BY_SIDE, () => {
  test('ends when its restarts are used up', async (t) => {
    const { status, news } = await run(t, 'replace', 2, ['--max-restarts', '2'], 'keepsCrashing');
    assert.equal(news.filter((line) => line.endsWith('SIGKILL')).length, 3);
    assert.deepEqual([status, news.at(-1)], [137, 'tsccl: stopping the job, which has had all of its 2 restarts']);
  });

  test('has failed if a survivor did not recover, although another finished', async (t) => {
    const { status, lines } = await run(t, 'continue', 3, [], 'doesNotRecover');
    assert.deepEqual([status, lines], [137, ['[2] undefined']]);
  });

  test('has failed if a rank left early with code 0, which is not replaced', async (t) => {
    const { status, stderr } = await run(t, 'replace', 2, ['--threads'], 'leavesEarly');
    assert.match(
      stderr,
      /^tsccl: rank 0 failed:\nCollectiveError: Rank 1 closed after 99 operations; you are in number 100/,
    );
    assert.equal(status, 1);
  });

  test('does not pass its policy on to a job that a rank launches', async (t) => {
    assert.deepEqual((await run(t, 'replace', 1, ['--threads'], 'launches')).lines, ['[0] ["unset"]']);
  });
});

for (const mode of ['process', 'thread']) {
  test(`launch gives the error of a lost ${mode}, and ends a replacement that nobody wants`, async (t) => {
    const printed = t.mock.method(console, 'error', () => {});
    const [first, lost] = await launch(SCRIPT, { ranks: 2, mode, onFailure: 'replace', args: ['shrinks'] });
    assert.ok(lost instanceof CollectiveError);
    assert.deepEqual([first, lost.ranks, lost.cause.name, printed.mock.callCount()], [[0], [1], 'RangeError', 2]);
  });
}

test("launch gives a replacement's result in the place of the rank that failed", async (t) => {
  t.mock.method(console, 'error', () => {});
  const results = await launch(SCRIPT, { ranks: 2, mode: 'thread', onFailure: 'replace', args: ['grows'] });
  assert.equal(JSON.stringify(results), '[[[1,0],[0,null]],[[1,0],[0,null]]]');
});

test('a thread that is terminated leaves no mapping, although it has no neighbour', async (t) => {
  const before = sharedMappings();
  const controller = new AbortController();
  const ready = new BroadcastChannel('ready');
  t.after(() => ready.close());
  ready.onmessage = () => controller.abort();
  const job = launch(SCRIPT, { ranks: 1, mode: 'thread', args: ['waits'], signal: controller.signal });
  await assert.rejects(job, { code: 'Aborted' });
  assert.equal(sharedMappings(), before);
});
