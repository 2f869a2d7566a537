import assert from 'node:assert/strict';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Writable } from 'node:stream';
import { describe, test } from 'node:test';
import { MergedOutput } from '../dist/launch/output.js';
import { CLI, fixture, hasEnded, startNode, stateOf, until } from './support/processes.js';

const SCRIPT = fixture('launch/script.js');
const SIDE_BY_SIDE = { concurrency: 3, timeout: 120_000 };

const start = (t, ...args) => startNode(t, [CLI, 'run', ...args]);
const run = (t, ...args) => start(t, ...args).ended;
const count = (text, part) => text.split(part).length - 1;
const linesOf = (text, rank) =>
  Array.from(text.matchAll(new RegExp(`^\\[${rank}\\] (.*)\n`, 'gm')), (match) => match[1]);

for (const mode of [[], ['--threads']]) {
  describe(`tsccl run ${mode}`, SIDE_BY_SIDE, () => {
    test('ranks form one job, get their arguments as text, and rank 0 reads stdin', async (t) => {
      const args = ['-n', '--help', '$(id) *', ''];
      const { child, ended } = start(t, '-n', '2', ...mode, SCRIPT, 'describe', ...args);
      child.stdin.end('typed');
      const { status, stdout, stderr } = await ended;
      const common = { args, sum: 3, isMainThread: mode.length === 0, secretShown: false };
      assert.deepEqual(stderr.split('\n').sort(), ['', '[0] no line break', '[1] no line break']);
      assert.deepEqual(JSON.parse(linesOf(stdout, 0)), { ...common, stdin: 'typed' });
      assert.deepEqual(JSON.parse(linesOf(stdout, 1)), { ...common, stdin: '' });
      assert.equal(status, 0);
    });

    test('runs TypeScript with `await using`, even outside an ES module package', async (t) => {
      const result = await run(t, '-n', '2', ...mode, '--no-prefix', fixture('launch/typeless/script.ts'));
      assert.deepEqual(result, { status: 0, stdout: '20\n20\n', stderr: '' });
    });

    test('lines stay whole and in order, and none is lost to process.exit', async (t) => {
      const { status, stdout } = await run(t, '-n', '2', ...mode, SCRIPT, 'flood');
      for (const rank of [0, 1]) {
        const expected = Array.from({ length: 5000 }, (_, line) => `${line} ${String(rank).repeat(100)}`);
        assert.deepEqual(linesOf(stdout, rank), expected);
      }
      assert.equal(status, 0);
    });

    test('ends quietly when nobody reads its output any more', async (t) => {
      const { child, ended } = start(t, '-n', '2', ...mode, SCRIPT, 'endless');
      child.stdout.once('data', () => child.stdout.destroy());
      const { status, stderr } = await ended;
      assert.deepEqual({ status, stderr }, { status: 141, stderr: '' });
    });

    test('a rank that throws ends the job, and its stack is shown once, alone', async (t) => {
      const { status, stderr } = await run(t, '-n', '3', ...mode, SCRIPT, 'throws');
      assert.match(stderr, /^tsccl: rank 1 failed:\nRangeError: the loss is not finite\n +at .*script\.js:\d+/);
      assert.equal(count(stderr, 'Error'), 1, stderr);
      assert.equal(status, 1);
    });

    test("a rank's exit code becomes the job's", async (t) => {
      const result = await run(t, '-n', '2', ...mode, SCRIPT, 'exits', '7');
      assert.deepEqual(result, { status: 7, stdout: '', stderr: 'tsccl: rank 1 exited with code 7\n' });
    });

    test('a rank that never calls init does not leave the others waiting in it', async (t) => {
      const absent = mode.length;
      const { status, stderr } = await run(t, '-n', '2', ...mode, SCRIPT, 'skipsInit', String(absent));
      assert.match(stderr, new RegExp(`Rank ${absent} exited without making this call to init`));
      assert.equal(status, 1);
    });

    test('a blocked rank has shown its output, and SIGTERM ends it', async (t) => {
      const { child, output, ended } = start(t, '-n', '1', ...mode, SCRIPT, 'blocks');
      await until(() => output.stdout === '[0] first\n[0] second\n');
      child.kill('SIGTERM');
      assert.equal((await ended).status, 143);
    });
  });
}

describe('the first failure', SIDE_BY_SIDE, () => {
  test("is the rank's own error, even if a peer's complaint about it comes first", async (t) => {
    const { stderr } = await run(t, '-n', '2', SCRIPT, 'echoFirst');
    assert.match(stderr, /^tsccl: rank 1 failed:\nError: the real cause\n/);
    assert.doesNotMatch(stderr, /has left/);
  });

  test("is the peer's complaint when a rank leaves early with code 0", async (t) => {
    const { status, stderr } = await run(t, '-n', '2', SCRIPT, 'leavesEarly');
    assert.match(
      stderr,
      /^tsccl: rank 0 failed:\nCollectiveError: Rank 1 closed after 99 operations; you are in number 100/,
    );
    assert.equal(status, 1);
  });

  test('can be a signal', async (t) => {
    const result = await run(t, '-n', '2', SCRIPT, 'exits', 'SIGKILL');
    assert.deepEqual(result, { status: 137, stdout: '', stderr: 'tsccl: rank 1 was killed by SIGKILL\n' });
  });

  test('says where a syntax error is, once', async (t) => {
    const directory = mkdtempSync(join(tmpdir(), 'tsccl-run-'));
    t.after(() => rmSync(directory, { recursive: true }));
    writeFileSync(join(directory, 'broken.mjs'), '\nlet x = ;\n');
    const { stderr } = await run(t, '-n', '2', join(directory, 'broken.mjs'));
    assert.equal(count(stderr, 'broken.mjs:2\nlet x = ;'), 1, stderr);
  });

  test('is not an error that the script handles itself', async (t) => {
    const result = await run(t, '-n', '1', SCRIPT, 'catches');
    assert.deepEqual(result, { status: 0, stdout: '[0] caught by the script\n', stderr: '' });
  });
});

describe('signals', SIDE_BY_SIDE, () => {
  /** Rank 0 handles signals, rank 1 is blocked and cannot, and each has a child that ignores them. */
  async function startFamily(t, policy = 'stop') {
    const job = start(t, '-n', '2', '--on-failure', policy, '--grace-period', '1000', SCRIPT, 'family');
    await until(() => count(job.output.stdout, 'pids') === 2);
    const pids = Array.from(job.output.stdout.matchAll(/pids (\d+) (\d+)/g));
    return { ...job, ranks: pids.map((match) => Number(match[1])), children: pids.map((match) => Number(match[2])) };
  }

  for (const [signal, expected, policy] of [
    ['SIGINT', 130, 'stop'],
    ['SIGTERM', 143, 'stop'],
    ['SIGINT', 130, 'continue'],
    ['SIGTERM', 143, 'replace'],
  ]) {
    test(`${signal} is passed on, and then ranks and their children are killed, under ${policy}`, async (t) => {
      const { child, ended, ranks, children } = await startFamily(t, policy);
      child.kill(signal);
      const { status, stdout, stderr } = await ended;
      assert.equal(linesOf(stdout, 0).at(-1), `got ${signal}`);
      assert.deepEqual({ status, stderr }, { status: expected, stderr: '' });
      assert.ok(ranks.every(hasEnded));
      await until(() => children.every(hasEnded));
    });
  }

  test('Ctrl-Z suspends the ranks too, and none outlives a killed launcher', async (t) => {
    const { child, ranks, children } = await startFamily(t);
    t.after(() => {
      for (const pid of children) process.kill(pid, 'SIGKILL');
    });
    const everyone = [child.pid, ...ranks, ...children];
    child.kill('SIGTSTP');
    await until(() => everyone.every((pid) => stateOf(pid) === 'T'));
    child.kill('SIGCONT');
    await until(() => everyone.every((pid) => stateOf(pid) === 'S'));
    child.kill('SIGKILL');
    await until(() => ranks.every(hasEnded));
  });

  test('a detached child lives on, and does not hold the launcher', async (t) => {
    const { status, stdout } = await run(t, '-n', '1', '--no-prefix', SCRIPT, 'daemon');
    assert.match(stdout, /^\d+\n$/);
    assert.ok(!hasEnded(Number(stdout)));
    process.kill(Number(stdout));
    assert.equal(status, 0);
  });
});

describe('the command line', SIDE_BY_SIDE, () => {
  for (const [args, message] of [
    [[SCRIPT], /required option '-n, --ranks/],
    [['-n', '2x', SCRIPT], /`--ranks` must be a whole number of ranks from 1 to 256; got '2x'/],
    [['-n', '2', 'missing.js'], /`script` must name a file, but there is none at .*missing\.js/],
    [['-n', '2', '--on-failure', 'retry', SCRIPT], /`--on-failure` must be 'stop', 'continue' or 'replace'/],
    [['-n', '2', '--max-restarts', '1', SCRIPT], /`--max-restarts` must be left out, unless/],
  ]) {
    test(`exits with 2 for ${message}`, async (t) => {
      const { status, stderr } = await run(t, ...args);
      assert.match(stderr, message);
      assert.equal(status, 2);
    });
  }

  test('prints the version', async (t) => {
    const { version } = JSON.parse(readFileSync(new URL('../package.json', import.meta.url)));
    assert.deepEqual(await startNode(t, [CLI, '--version']).ended, { status: 0, stdout: `${version}\n`, stderr: '' });
  });

  test('runs a linked CommonJS script as the main module, and loads no native code itself', async (t) => {
    const check =
      'data:text/javascript,process.on("exit",()=>console.error(/koffi/.test(process.report.getReport().sharedObjects)))';
    const result = await startNode(t, ['--import', check, CLI, 'run', '-n', '1', fixture('launch/link.cjs')]).ended;
    assert.deepEqual(result, { status: 0, stdout: '[0] true\n', stderr: '[0] true\nfalse\n' });
  });
});

describe('merged output', () => {
  function merge(write) {
    const chunks = [];
    const sink = new Writable({ write: write ?? ((chunk, _, done) => chunks.push(chunk) && done()) });
    const merged = new MergedOutput(sink);
    return { a: merged.add('a:'), b: merged.add('b:'), bytes: () => Buffer.concat(chunks) };
  }
  const put = (output, bytes) => new Promise((resolve) => output.write(Buffer.from(bytes), resolve));

  test('keeps every byte, across chunks and empty lines', async () => {
    const { a, b, bytes } = merge();
    await put(a, [0xc3]);
    await put(b, [10, 10, 0xff, 10]);
    await put(a, [0xa9, 10]);
    assert.equal(bytes().toString('latin1'), 'b:\nb:\nb:\xff\na:\xc3\xa9\n');
  });

  test('passes a huge line on in pieces, and breaks it only to let another rank in', async () => {
    const { a, b, bytes } = merge();
    const huge = 'x'.repeat(1_500_000);
    await put(a, huge);
    assert.equal(bytes().length, huge.length + 2);
    await put(a, 'y');
    await put(b, 'between\n');
    await put(a, 'z');
    a.end();
    assert.equal(bytes().toString().replace(huge, 'X'), 'a:Xy\nb:between\na:z\n');
  });

  test('makes a rank wait until the reader has taken its line', async () => {
    let take;
    const { a } = merge((_chunk, _encoding, done) => {
      take = done;
    });
    const written = put(a, 'line\n').then(() => 'written');
    assert.equal(await Promise.race([written, new Promise((resolve) => setImmediate(resolve, 'waiting'))]), 'waiting');
    take();
    assert.equal(await written, 'written');
  });
});

describe('a rank that ends while V8 is compiling does not hang', { timeout: 60_000 }, () => {
  const script = fixture('launch/busy-exit.js');
  for (const [ending, status] of Object.entries({ exit: 7, throw: 1 })) {
    test(`at ${ending}, under tsccl run`, async (t) => {
      // Under `continue` the launcher kills nobody, so the rank has to end by itself.
      assert.equal((await run(t, '-n', '1', '--on-failure', 'continue', script, ending)).status, status);
    });

    test(`at ${ending}, started in another way`, async (t) => {
      assert.equal((await startNode(t, [script, ending, 'join']).ended).status, status);
    });
  }
});
