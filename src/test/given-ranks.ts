// Under a launcher, every rank runs every test of the file, in the same order.
import { Worker } from 'node:worker_threads';
import type { Job } from '../bootstrap/seat.js';
import { CollectiveError } from '../errors/collective-error.js';
import type { TestSpec } from './options.js';
import { isOwnFailure, judge, type Outcome, type Verdict } from './outcome.js';
import { OVERTIME_MS, RankRun, type TestBody } from './rank-run.js';
import { meet, meetAsTeam, Team } from './team.js';
import type { Alarm } from './watchdog.js';

let watchdog: Worker | undefined;
let queue: Promise<unknown> = Promise.resolve();
let turn = 0;
/** Set once the ranks have failed to reach a verdict together. */
let lostIn: string | undefined;

/** No parent is there to end a rank that blocks for good, so a thread of its own does. */
function setAlarm(alarm: Alarm | undefined): void {
  watchdog ??= new Worker(new URL('./watchdog.js', import.meta.url), { execArgv: [] });
  watchdog.unref();
  watchdog.postMessage(alarm);
}

/** What one rank can tell when others have died or do not answer. It says what rank 0 will not be able to. */
function judgeAlone(spec: TestSpec, { rank, size }: Job, mine: Outcome, error: CollectiveError): Verdict {
  // With no word from rank 0, which relays everything, it is the one that is missing.
  const missing = error.ranks.length > 0 ? error.ranks : [0];
  const outcomes = Array.from({ length: size }, (_, other): Outcome | undefined => {
    if (other === rank) return mine;
    return missing.includes(other) ? undefined : { kind: 'interrupted' };
  });
  const known = error.code === 'Timeout' || isOwnFailure(mine);
  const verdict: Verdict = known ? judge(outcomes, spec.timeout) : { status: 'failed', error };
  if (rank > 0 && verdict.status === 'failed' && (isOwnFailure(mine) || missing.includes(0))) {
    console.error(`Test "${spec.name}" failed:`, verdict.error);
    if (missing.includes(0)) process.exitCode = 1;
  }
  return verdict;
}

async function runTest(spec: TestSpec, body: TestBody, job: Job): Promise<Verdict> {
  if (spec.ranks !== undefined && spec.ranks !== job.size) {
    return { status: 'skipped', reason: `Written for ${spec.ranks} rank(s); the launcher started ${job.size}` };
  }
  if (spec.faults) return { status: 'skipped', reason: 'A test with faults needs ranks of its own; use node --test' };
  if (lostIn !== undefined) {
    return { status: 'failed', error: new CollectiveError('RemoteError', `Not run: a rank was lost in "${lostIn}"`) };
  }
  let mine: Outcome = { kind: 'interrupted' };
  const topic = `test ${turn++}`;
  // A failing rank breaks the team on purpose, so the verdict needs a meeting of its own.
  const jury = await meet(job, `${topic} verdict`);
  try {
    const team = new Team(job, await meetAsTeam(job, topic));
    const limits = { since: performance.now(), timeout: spec.timeout + OVERTIME_MS };
    setAlarm({
      delay: limits.timeout + OVERTIME_MS,
      message: `Test "${spec.name}" timed out after ${spec.timeout} ms: rank ${job.rank} is blocked, and is being killed`,
    });
    mine = await new RankRun(spec, team).run(body);
    setAlarm(undefined);
    return judge(await jury.allGather(mine, limits), spec.timeout);
  } catch (error) {
    lostIn = spec.name;
    return judgeAlone(spec, job, mine, error as CollectiveError);
  } finally {
    jury.close();
  }
}

/** Runs a test on the launcher's ranks, after those that were asked for earlier. Rank 0 is to report the verdict. */
export function useGivenRanks(spec: TestSpec, body: TestBody, job: Job): Promise<Verdict> {
  const verdict = queue.then(() => runTest(spec, body, job));
  queue = verdict.catch(() => {});
  return verdict;
}
