import type { Command } from 'commander';
import { checkSize, wholeNumber } from '../bootstrap/seat.js';
import {
  checkDelay,
  checkFile,
  checkOnFailure,
  checkRestarts,
  DEFAULT_GRACE_PERIOD,
  DEFAULT_RESTARTS,
} from '../launch/checks.js';
import { accountOfFailure, statusOfSignal } from '../launch/failure.js';
import { Job } from '../launch/job.js';

interface RunOptions {
  ranks: unknown;
  threads?: boolean;
  onFailure: string;
  maxRestarts?: unknown;
  gracePeriod: unknown;
  prefix: boolean;
}

const HELP = `
Options go before the script; everything after it is the script's own.
Each line of output starts with its rank, and rank 0 reads standard input.

Exit status: 0 if every rank exits with 0; otherwise that of the first rank to
fail, 128 + N after signal N, or 2 for a mistake in the command line. With
--on-failure continue or replace, it is 0 if the survivors finish well.

Examples:
  tsccl run -n 4 train.ts --epochs 10
  NCCL_DEBUG=INFO tsccl run -n 2 --threads sum.js`;

/** Adds `tsccl run`. */
export function addRunCommand(program: Command): void {
  program
    .command('run')
    .description('run a script as several ranks on this machine')
    .argument('<script>', 'a JavaScript or TypeScript file')
    .argument('[args...]', 'arguments for the script')
    .requiredOption('-n, --ranks <count>', 'how many ranks to start', wholeNumber)
    .option('--threads', 'make the ranks threads of one process')
    .option('--on-failure <policy>', 'when a rank fails: stop the others, continue, or replace it', 'stop')
    .option(
      '--max-restarts <count>',
      `how many replacements the job may have (default: ${DEFAULT_RESTARTS})`,
      wholeNumber,
    )
    .option(
      '--grace-period <ms>',
      'how long stopped ranks have before they are killed',
      wholeNumber,
      DEFAULT_GRACE_PERIOD,
    )
    .option('--no-prefix', 'do not start lines of output with their rank')
    .passThroughOptions()
    .addHelpText('after', HELP)
    .action(run);
}

async function run(script: string, args: string[], options: RunOptions): Promise<void> {
  const ranks = checkSize(options.ranks, '--ranks');
  const gracePeriod = checkDelay('--grace-period', options.gracePeriod);
  const onFailure = checkOnFailure('--on-failure', options.onFailure);
  const maxRestarts = checkRestarts('--max-restarts', options.maxRestarts, onFailure);
  const task = { kind: 'script', file: checkFile('script', script), args } as const;

  let stoppedBy: NodeJS.Signals | undefined;
  const stop = (signal: NodeJS.Signals) => {
    stoppedBy ??= signal;
    // Node ignores SIGPIPE, so passing it on would stop nobody.
    job.stop(signal === 'SIGPIPE' ? 'SIGTERM' : signal);
  };
  const pass = (signal: NodeJS.Signals) => {
    for (const rank of job.running.values()) rank.signal(signal);
  };
  // The ranks are outside the terminal's process group, so Ctrl-Z reaches only the launcher.
  const suspend = () => {
    for (const rank of job.running.values()) rank.signalAll('SIGSTOP');
    process.kill(process.pid, 'SIGSTOP');
    for (const rank of job.running.values()) rank.signalAll('SIGCONT');
  };
  const handlers = Object.entries({
    SIGINT: stop,
    SIGTERM: stop,
    SIGHUP: stop,
    SIGQUIT: stop,
    SIGUSR1: pass,
    SIGUSR2: pass,
    SIGTSTP: suspend,
  });
  for (const [signal, handler] of handlers) process.on(signal, handler);

  let lostOutput: Error | undefined;
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    // As in `tsccl run ... | head`: end quietly once nobody is reading.
    if (error.code === 'EPIPE' || error.code === 'ECONNRESET') return stop('SIGPIPE');
    if (!lostOutput) console.error(`tsccl: cannot write the ranks' output: ${error.message}`);
    lostOutput = error;
    process.exitCode = 1;
    job.stop();
  });

  const mode = options.threads ? 'thread' : 'process';
  const job = new Job({ task, ranks, mode, gracePeriod, onFailure, maxRestarts, prefix: options.prefix, stdin: true });
  const { failure } = await job.done;
  for (const [signal, handler] of handlers) process.off(signal, handler);

  if (failure) {
    if (onFailure === 'stop') console.error(accountOfFailure(failure));
    process.exitCode = failure.status;
  } else if (stoppedBy) {
    process.exitCode = statusOfSignal(stoppedBy);
  }
}
