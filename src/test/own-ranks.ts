// A test with no launcher starts its own ranks. Each runs the test's file again, and only that test in it.
import type { Job as JobPlace } from '../bootstrap/seat.js';
import type { JobId } from '../bootstrap/unique-id.js';
import { CollectiveError } from '../errors/collective-error.js';
import { Job } from '../launch/job.js';
import { tellLauncher } from '../launch/tell.js';
import { envOfRank, ranksToStart, type TestSpec } from './options.js';
import { isOwnFailure, judge, type Outcome, type Verdict } from './outcome.js';
import { OVERTIME_MS, RankRun, type TestBody, WIND_DOWN_MS } from './rank-run.js';
import { Referee } from './referee.js';
import { RefereeLine } from './referee-line.js';
import { JOIN_MS, meetAsTeam, Team } from './team.js';

/** The variable that tells a rank which test it was started for. */
export const CHOSEN_TEST = 'TSCCL_CHOSEN_TEST';

/** How a test's ranks are started. */
export interface Restart {
  /** The file that defines the test. */
  readonly file: string;
  readonly nodeOptions?: readonly string[];
  /** Changes to the ranks' environment, below the test's own. */
  readonly env?: NodeJS.ProcessEnv;
  /** Stops the ranks. */
  readonly signal?: AbortSignal;
}

type Note = 'started' | Outcome;

/** Starts the ranks of a test, and judges what becomes of them. */
export async function startRanks(
  spec: TestSpec,
  key: string,
  { file, nodeOptions, env, signal }: Restart,
): Promise<Verdict> {
  const ranks = ranksToStart(spec);
  const outcomes = new Array<Outcome | undefined>(ranks).fill(undefined);
  const stop = () => job.stop();
  // The ranks time themselves, unless they are blocked or frozen.
  const kill = () => {
    job.stop();
    for (const rank of job.running.values()) rank.kill();
  };
  let timer = setTimeout(kill, JOIN_MS);
  let started = false;
  const job = new Job({
    task: { kind: 'script', file, args: process.argv.slice(2) },
    ranks,
    mode: 'process',
    gracePeriod: OVERTIME_MS,
    prefix: true,
    needsResult: true,
    nodeOptions,
    env: (rank) => ({ ...env, ...envOfRank(spec, rank, ranks), [CHOSEN_TEST]: key }),
    onNote(rank, value) {
      const note = value as Note;
      if (note !== 'started') {
        outcomes[rank] = note;
        if (isOwnFailure(note) || note.kind === 'timedOut') stop();
      } else if (!started) {
        started = true;
        clearTimeout(timer);
        timer = setTimeout(kill, spec.timeout + OVERTIME_MS);
      }
    },
  });
  const referee = spec.faults ? new Referee(job, ranks) : undefined;
  signal?.addEventListener('abort', stop);
  const { failure } = await job.done;
  referee?.close();
  for (const rank of referee?.killed ?? []) if (!isOwnFailure(outcomes[rank])) outcomes[rank] = { kind: 'passed' };
  signal?.removeEventListener('abort', stop);
  clearTimeout(timer);
  if (referee?.killed.size === ranks) {
    return {
      status: 'failed',
      error: new CollectiveError('InvalidUsage', 'The test killed all its ranks, so none finished it'),
    };
  }
  if (started || failure?.thrown || (failure && failure.status !== 1)) return judge(outcomes, spec.timeout, failure);
  const message = `The ranks did not reach the test. ${file} must define it whenever it is run, not inside another test, and its hooks must work in every rank`;
  return { status: 'failed', error: new CollectiveError('InvalidUsage', message) };
}

/** Plays this process's part in the test that it was started for. */
export async function serveAsRank(spec: TestSpec, body: TestBody, place: JobPlace): Promise<void> {
  const note = (value: Note) => tellLauncher({ kind: 'note', value });
  const channel = await (spec.faults ? RefereeLine.open(place.id as JobId, place.rank) : meetAsTeam(place, 'test'));
  const team = new Team(place, channel);
  // The test's time runs from when all its ranks are there.
  if (spec.faults) await team.step('the start', null);
  const run = new RankRun(spec, team, note);
  process.on('SIGTERM', () => run.interrupt());
  note('started');
  note(await run.run(body));
  tellLauncher({ kind: 'returned', value: null });
  // There is time for the file's own hooks, but what the test left open must not keep the rank alive.
  setTimeout(() => process.exit(), 2 * WIND_DOWN_MS).unref();
}
