import { gather } from './gather.js';
import { ownerOf, ownProcesses } from './processes.js';
import type { Report } from './report.js';
import { describe, harmless } from './table.js';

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

export function status({ json, pid }: { json?: boolean; pid?: number }): void {
  const all = gather(ownProcesses());
  const report = pid === undefined ? all : narrow(all, pid);
  const lines = json ? JSON.stringify(report, null, 2).split('\n') : describe(report);
  if (lines.length > 0) console.log(lines.map(harmless).join('\n'));
  if (report.jobs.length > 0 || report.unjoined.length > 0) return;
  console.error(whyNothing(pid));
  process.exitCode = 1;
}
