// Compares tsccl with Open MPI, MPICH and Gloo. Run it with --help for the options.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { cpus, tmpdir } from 'node:os';
import { join } from 'node:path';
import { CORES } from './cores.js';
import { GOALS } from './goals/index.js';
import { floors, peerLibraries } from './libraries.js';
import { parseOptions, USAGE } from './options.js';
import { overview } from './overview.js';
import { race } from './race.js';
import { describeResult, LEGEND, worstFirst } from './report.js';
import { chooseRows } from './rows.js';
import { summary } from './targets.js';

async function run(options) {
  const peers = peerLibraries(options.only, options.peers, options.scratch);
  const others = [...peers, ...floors(options.scratch)];
  const machine = { cpu: cpus()[0].model, cores: CORES, node: process.version };
  const record = { machine, seed: options.seed, rounds: options.rounds, versions: {}, results: [], goals: [] };
  const save = () => options.json && writeFileSync(options.json, `${JSON.stringify(record)}\n`);
  save();

  const groups = chooseRows(options);
  const total = groups.reduce((sum, { rows }) => sum + rows.length, 0);
  for (const group of groups) {
    for await (const result of race(group, others, options, record.versions)) {
      console.error(`${`${record.results.push(result)}/${total}`.padStart(9)} ${describeResult(result)}`);
    }
    save();
  }
  for (const [name, measure] of Object.entries(GOALS).filter(([name]) => options.parts.includes(name))) {
    console.error(`Measuring ${name}`);
    record.goals.push(...(await measure(options, peers)));
    save();
  }

  const versions = Object.entries(record.versions).map((entry) => entry.join(' '));
  const about = [machine.cpu, `${CORES.length} cores`, `Node ${machine.node}`, ...versions, `seed ${options.seed}`];
  const rows = worstFirst(record.results).map(describeResult);
  const sections = [[about.join(', '), LEGEND], rows, overview(record.results), summary(record.results), record.goals];
  console.log(sections.flatMap((lines) => (lines.length > 0 ? lines.join('\n') : [])).join('\n\n'));
}

const scratch = mkdtempSync(join(tmpdir(), 'tsccl-bench-'));
process.on('exit', () => rmSync(scratch, { recursive: true, force: true }));
// Exiting closes the sockets, which ends every job.
process.on('SIGINT', () => process.exit(130)).on('SIGTERM', () => process.exit(143));
try {
  const options = parseOptions(process.argv.slice(2));
  if (options.help) console.log(USAGE);
  else await run({ ...options, scratch });
} catch (error) {
  console.error(`bench: ${error.message}`);
  process.exitCode = 1;
}
