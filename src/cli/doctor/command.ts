import type { Command } from 'commander';
import { harmless } from '../status/table.js';
import type { Finding } from './finding.js';

const HELP = `
Alone, it checks this machine and runs two ranks over each transport. Under a
launcher, it also measures the pairs of ranks and compares their settings.

Exit status: 0 if there are no errors, whatever the warnings; 1 if there are; 2
for a mistake in the command line.

Examples:
  tsccl doctor
  mpirun -n 8 node_modules/.bin/tsccl doctor`;

function linesOf(finding: Finding): string[] {
  const [first, ...rest] = finding.text.split('\n');
  const more = [...rest, ...(finding.level === 'ok' ? [] : [`-> ${finding.advice}.`])];
  return [
    `${finding.level.padEnd(8)}${finding.topic.padEnd(10)}${first}`,
    ...more.map((line) => `${' '.repeat(18)}${line}`),
  ];
}

/** Adds `tsccl doctor`. */
export function addDoctorCommand(program: Command): void {
  program
    .command('doctor')
    .description('show what this machine or job can use, and what is wrong with it')
    .option('--json', 'print the findings as JSON')
    .addHelpText('after', HELP)
    .action(async ({ json }: { json?: boolean }) => {
      const findings = await (await import('./examine.js')).examine();
      if (!findings) return;
      const lines = json ? JSON.stringify(findings, null, 2).split('\n') : findings.flatMap(linesOf);
      console.log(lines.map(harmless).join('\n'));
      process.exitCode = Number(findings.some(({ level }) => level === 'error'));
    });
}
