import { findJob } from '../../bootstrap/job.js';
import { CollectiveError, init, launch } from '../../index.js';
import { statusOfSignal } from '../../launch/failure.js';
import { guardExit } from '../../os/exit.js';
import { type Options, refusal } from './options.js';
import runRank from './rank.js';

const DEFAULT_RANKS = 2;
const FAILED = 7;
const LIBRARY_ERROR = 3;
const TIMED_OUT = 4;

async function joinJob(options: Options): Promise<boolean> {
  if (options.threads) throw refusal('a launcher has already started the ranks: leave out --threads and --nthreads');
  const world = await init();
  if (options.ranks !== undefined && options.ranks !== world.size) {
    throw refusal(`\`--ranks\` is ${options.ranks}, but the launcher started ${world.size}: leave it out`);
  }
  const passed = await runRank(world, options);
  await world.destroy();
  return passed;
}

async function launchJob(options: Options): Promise<boolean> {
  guardExit();
  // As in `tsccl perf ... | head`: once nobody is reading, end quietly. The ranks end with this process.
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code === 'EPIPE' || error.code === 'ECONNRESET') process.exit(statusOfSignal('SIGPIPE'));
    console.error(`error: cannot write the table: ${error.message}`);
    process.exit(LIBRARY_ERROR);
  });
  const [passed] = await launch<boolean>(new URL('./rank.js', import.meta.url), {
    ranks: options.ranks ?? (options.gpus > 1 ? 1 : DEFAULT_RANKS),
    mode: options.threads ? 'thread' : 'process',
    args: [options],
    prefix: false,
  });
  return passed;
}

/** Runs on the ranks of a launcher, or else starts its own. Resolves with the exit status that nccl-tests would give. */
export async function start(options: Options): Promise<number> {
  if (options.timeout !== undefined) process.env.TSCCL_TIMEOUT = String(Math.ceil(options.timeout * 1000));
  try {
    return (await (findJob() ? joinJob : launchJob)(options)) ? 0 : FAILED;
  } catch (error) {
    if (!(error instanceof CollectiveError)) throw error;
    const origin = error.cause instanceof CollectiveError ? error.cause : error;
    if (origin.code === 'InvalidArgument') throw origin;
    console.error(`error: ${error.message}`);
    return origin.code === 'Timeout' ? TIMED_OUT : LIBRARY_ERROR;
  }
}
