import { AsyncResource } from 'node:async_hooks';
import { after, test as nodeTest } from 'node:test';
import { findJob } from '../bootstrap/job.js';
import { checkKeys } from '../launch/checks.js';
import { guardExit } from '../os/exit.js';
import { defineTest, isStartedRank } from './define.js';
import { OPTION_NAMES, type TestOptions } from './options.js';
import { type TestBody, WIND_DOWN_MS } from './rank-run.js';

/** The options of node:test that choose which tests run. */
export interface Selection {
  skip?: boolean | string;
  todo?: boolean | string;
  only?: boolean;
}

/** In a rank that a test started, that test takes this name, and node:test is told to run no other. */
const RANK_TEST = 'tsccl-rank';
const RANK_OPTIONS = [
  `--test-name-pattern=^${RANK_TEST}$`,
  `--test-reporter=${new URL('./failure-reporter.js', import.meta.url)}`,
  '--test-reporter-destination=stderr',
];
/** The options of node:test in `NODE_OPTIONS`, which would clash with those. */
const TEST_OPTIONS = /(^|\s)--test[\w-]*((=|\s+(?!-))("[^"]*"|\S+))?/g;

/** This process's rank, if a launcher started it. */
function givenRank(): number | undefined {
  try {
    return isStartedRank ? undefined : findJob()?.rank;
  } catch {
    // Each test will fail with this error.
    return undefined;
  }
}

const rank = givenRank();
// One report is enough. node:test has no switch for its own, but announces it by piping it to stdout.
if (rank) process.stdout.once('pipe', (report) => process.nextTick(() => report.unpipe(process.stdout).resume()));

let anyFailed = false;
let exitArranged = false;

/**
 * The body of a failed test may be left behind, and hold the process open after the last test.
 * Binding makes this a hook of the whole file, even when the first test is inside a suite.
 */
const arrangeExit = AsyncResource.bind(() => {
  exitArranged = true;
  guardExit();
  const exit = () => {
    // This is when node:test finishes its report.
    process.emit('beforeExit', 0);
    setTimeout(() => process.exit(), WIND_DOWN_MS).unref();
  };
  after(() => {
    if (anyFailed) setTimeout(exit, WIND_DOWN_MS).unref();
  });
});

/**
 * Adds a test to node:test whose body runs on every rank. Under a launcher it uses that job's ranks; otherwise it
 * starts its own, as processes.
 * @example
 * test('sums', { ranks: [2, 5] }, async (t) => {
 *   const comm = await t.communicator();
 *   assert.equal(await comm.allReduce(1), t.size);
 * });
 */
export function test(name: string, body: TestBody): void;
export function test(name: string, options: TestOptions & Selection, body: TestBody): void;
export function test(name: string, ...rest: [TestBody] | [TestOptions & Selection, TestBody]): void {
  const [given, body] = rest.length === 2 ? rest : [{}, rest[0]];
  checkKeys('options', given, [...OPTION_NAMES, 'skip', 'todo', 'only']);
  const { skip, todo, only, ...options }: TestOptions & Selection = given;
  if (rank !== undefined && !exitArranged) arrangeExit();
  for (const testCase of defineTest(name, options, body)) {
    const selection = isStartedRank ? {} : { skip, todo, only };
    void nodeTest(isStartedRank ? RANK_TEST : testCase.name, selection, async (context) => {
      const { filePath: file } = context as { filePath?: string };
      const env = { NODE_OPTIONS: process.env.NODE_OPTIONS?.replace(TEST_OPTIONS, '') };
      const verdict = await testCase.run({ file, nodeOptions: RANK_OPTIONS, env, signal: context.signal });
      if (verdict.status === 'skipped') context.skip(verdict.reason);
      if (verdict.status !== 'failed') return;
      anyFailed = true;
      // If another rank failed too, the launcher could stop rank 0 before it had reported.
      if (!rank) throw verdict.error;
    });
  }
}
