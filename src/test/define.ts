// The harness's core, which knows no test framework.
import { findJob } from '../bootstrap/job.js';
import { invalid } from '../errors/invalid.js';
import { useGivenRanks } from './given-ranks.js';
import { specsOf, type TestOptions } from './options.js';
import type { Verdict } from './outcome.js';
import { CHOSEN_TEST, type Restart, serveAsRank, startRanks } from './own-ranks.js';
import type { TestBody } from './rank-run.js';

/** A test at one number of ranks, for a test framework to run. */
export interface TestCase {
  readonly name: string;
  /**
   * Runs the test on all its ranks. Without a launcher, it starts them from `file`, the main script by default,
   * which must define the same tests there and call `run` on the one that it gets.
   */
  run(restart?: Partial<Restart>): Promise<Verdict>;
}

const chosen = process.env[CHOSEN_TEST];
// Processes that the test starts are not its ranks.
delete process.env[CHOSEN_TEST];

/** Whether a test in another process started this one as its rank. */
export const isStartedRank = chosen !== undefined;

/** How many tests of each name there have been. */
const namesakes = new Map<string, number>();

/**
 * Defines a multi-rank test for any test framework; `test` does this for node:test.
 * @returns A case for each number of ranks. In a rank that a case has started, that case alone.
 */
export function defineTest(name: string, options: TestOptions, body: TestBody): TestCase[] {
  const specs = specsOf(name, options);
  if (typeof body !== 'function') throw invalid('body', 'a function', body);
  return specs.flatMap((spec) => {
    const number = (namesakes.get(spec.name) ?? 0) + 1;
    namesakes.set(spec.name, number);
    const key = JSON.stringify([spec.name, number]);
    if (isStartedRank && key !== chosen) return [];
    const run = async (restart: Partial<Restart> = {}): Promise<Verdict> => {
      const job = findJob();
      if (!job) return startRanks(spec, key, { ...restart, file: restart.file ?? process.argv[1] });
      if (!isStartedRank) return useGivenRanks(spec, body, job);
      await serveAsRank(spec, body, job);
      return { status: 'passed' };
    };
    return [{ name: spec.name, run }];
  });
}
