import assert from 'node:assert/strict';
import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { CollectiveError, launch } from 'tsccl';
import { fixture, hasEnded, startNode, until } from './support/processes.js';

const MODULE = fixture('launch/function.js');
const SIDE_BY_SIDE = { concurrency: 3, timeout: 120_000 };

const failureOf = (options, module = MODULE) => launch(module, options).then(assert.fail, (error) => error);

for (const mode of ['process', 'thread']) {
  describe(`launch in ${mode} mode`, SIDE_BY_SIDE, () => {
    test('clones arguments and results, and sets the environment', async () => {
      const value = new Map([[1n, { when: new Date(5), data: new Float32Array(300_000).fill(1.5) }]]);
      const env = { ADDED: 'yes', HOME: undefined };
      const results = await launch(pathToFileURL(MODULE), { ranks: 3, mode, args: ['describe', value], env });
      const common = { sum: 6, value, isMainThread: mode === 'process', env: ['yes', undefined] };
      assert.deepEqual(
        results,
        [0, 1, 2].map((rank) => ({ rank, ...common })),
      );
    });

    test('runs TypeScript', async () => {
      assert.deepEqual(await launch(fixture('launch/typeless/function.ts'), { ranks: 2, mode }), [0, 10]);
    });

    test("rejects with the first rank's own error", async () => {
      const error = await failureOf({ ranks: 3, mode, args: ['throws'] });
      assert.ok(error instanceof CollectiveError);
      assert.deepEqual([error.code, error.ranks, error.message], ['RemoteError', [1], 'rank 1 failed: out of range']);
      assert.deepEqual(
        [error.cause.name, error.cause.code, error.cause.cause.message],
        ['RangeError', 'E_MINE', 'deeper'],
      );
      assert.match(error.cause.stack, /^RangeError: out of range\n +at .*function\.js:\d+/);
    });

    for (const [scenario, message] of [
      ['exits', /rank 0 exited with code 0 before it had finished/],
      ['stalls', /rank 0 failed: .* can never settle/],
      ['returnsFunction', /rank 0 failed: .* could not be cloned/],
    ]) {
      test(`rejects if a rank ${scenario}`, async () => {
        assert.match((await failureOf({ ranks: 1, mode, args: [scenario] })).message, message);
      });
    }

    test('an AbortSignal ends the ranks, even those that ignore SIGTERM', async (t) => {
      const directory = mkdtempSync(join(tmpdir(), 'tsccl-launch-'));
      t.after(() => rmSync(directory, { recursive: true }));
      const controller = new AbortController();
      const failure = failureOf({
        ranks: 2,
        mode,
        args: ['waits', directory],
        signal: controller.signal,
        gracePeriod: 50,
      });
      await until(() => readdirSync(directory).length === 2);
      controller.abort('enough');
      const { code, cause } = await failure;
      assert.deepEqual([code, cause], ['Aborted', 'enough']);
      if (mode === 'process') assert.ok(readdirSync(directory).every((name) => hasEnded(name.split('-')[1])));
    });
  });
}

describe('launch', SIDE_BY_SIDE, () => {
  test("keeps a rank's CollectiveError", async () => {
    const { cause } = await failureOf({ ranks: 1, args: ['misuses'] });
    assert.ok(cause instanceof CollectiveError);
    assert.deepEqual([cause.code, cause.ranks], ['InvalidArgument', []]);
  });

  test('gives threads the same SharedArrayBuffer', async () => {
    const shared = new Int32Array(new SharedArrayBuffer(8));
    await launch(MODULE, { ranks: 2, mode: 'thread', args: ['share', shared] });
    assert.deepEqual([...shared], [1, 2]);
  });

  test('works from `node -e`', async (t) => {
    const code = `const { launch } = await import(${JSON.stringify(import.meta.resolve('tsccl'))});
      for (const mode of ['process', 'thread'])
        console.log((await launch(process.argv[1], { ranks: 1, mode, args: ['describe'] }))[0].isMainThread);`;
    const result = await startNode(t, ['--input-type', 'module', '-e', code, MODULE]).ended;
    assert.deepEqual(result, { status: 0, stdout: 'true\nfalse\n', stderr: '' });
  });

  test('refuses a module that exports no function', async () => {
    const { message } = await failureOf({ ranks: 1 }, new URL('./support/processes.js', import.meta.url));
    assert.match(message, /default export is a function; got undefined/);
  });

  test('refuses bad options by name', async () => {
    for (const [options, message] of [
      [{ ranks: undefined }, /`ranks` must be a whole number/],
      [{ ranks: 257 }, /`ranks` must be a whole number of ranks from 1 to 256/],
      [{ mode: 'fiber' }, /`mode` must be/],
      [{ args: 'x' }, /`args` must be an array/],
      [{ args: [() => {}] }, /`args` must be structured-cloneable/],
      [{ args: [new SharedArrayBuffer(1)] }, /`args` must be structured-cloneable to a process/],
      [{ env: { N: 1 } }, /`env.N` must be a string/],
      [{ onFailure: 'retry' }, /`onFailure` must be 'stop'/],
      [{ onFailure: 'replace', maxRestarts: -1 }, /`maxRestarts` must be a whole number/],
      [{ signal: {} }, /`signal` must be an AbortSignal/],
      [{ gracePeriod: -1 }, /`gracePeriod` must be/],
      [{ threads: true }, /`options` has no `threads`/],
    ]) {
      await assert.rejects(launch(MODULE, { ranks: 1, ...options }), { code: 'InvalidArgument', message });
    }
    await assert.rejects(launch('missing.js', { ranks: 1 }), { code: 'InvalidArgument', message: /missing\.js/ });
    await assert.rejects(launch(MODULE, { ranks: 1, signal: AbortSignal.abort() }), { code: 'Aborted' });
  });
});

test('threads can be stopped at any moment of their start', async () => {
  for (let ms = 10; ms <= 200; ms += 10) {
    const options = { ranks: 2, mode: 'thread', signal: AbortSignal.timeout(ms) };
    const error = await failureOf(options, fixture('launch/waits.js'));
    assert.equal(error.code, 'Aborted');
  }
});
