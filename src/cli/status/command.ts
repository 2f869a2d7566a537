import { type Command, InvalidArgumentError } from 'commander';
import { gather } from './gather.js';
import { ownerOf, ownProcesses } from './processes.js';
import type { Report } from './report.js';
import { describe, harmless } from './table.js';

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
    .action(status);
}

function narrow({ jobs, unjoined }: Report, pid: number): Report {
  return { jobs: jobs.filter(({ pids }) => pids.includes(pid)), unjoined: unjoined.filter((other) => other === pid) };
}

function whyNothing(pid: number | undefined): string {
  if (pid === undefined) return 'You have no tsccl job running on this machine.';
  const owner = ownerOf(pid);
  if (owner === undefined) return `There is no process ${pid}.`;
  if (owner !== process.geteuid?.()) return `Process ${pid} is another user's; run this command as that user.`;
  return `Process ${pid} has no rank of a tsccl job.`;
}

function status({ json, pid }: { json?: boolean; pid?: number }): void {
  const all = gather(ownProcesses());
  const report = pid === undefined ? all : narrow(all, pid);
  const lines = json ? JSON.stringify(report, null, 2).split('\n') : describe(report);
  if (lines.length > 0) console.log(lines.map(harmless).join('\n'));
  if (report.jobs.length > 0 || report.unjoined.length > 0) return;
  console.error(whyNothing(pid));
  process.exitCode = 1;
}
