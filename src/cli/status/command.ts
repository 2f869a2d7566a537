import { type Command, InvalidArgumentError } from 'commander';

const HELP = `
Shows your own jobs, and of each the ranks on this machine. It only reads their
memory, so ranks may be busy, blocked or stopped, and they notice nothing.

States: running, waiting (for other ranks), stopped (by a signal or a debugger),
dead, closed, and unseen (it has ended, or is in a container out of sight).

Exit status: 0 if it found a job, 1 if it found none, or 2 for a mistake in the
command line.

Examples:
  tsccl status
  tsccl status --pid 4242 --json`;

function parsePid(text: string): number {
  if (/^[1-9]\d{0,9}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be the id of a process.');
}

/** Adds `tsccl status`. */
export function addStatusCommand(program: Command): void {
  program
    .command('status')
    .description('show what each rank of the running jobs is doing or waiting for')
    .option('--json', "print JSON, which also has each rank's recent calls")
    .option('--pid <pid>', 'only the job that has a rank in this process', parsePid)
    .addHelpText('after', HELP)
    .action(async (options) => (await import('./status.js')).status(options));
}
