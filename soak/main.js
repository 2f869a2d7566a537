// Random operations and faults on every transport, until something is wrong or enough has gone right.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { Command, InvalidArgumentError, Option } from 'commander';
import { now, quantile, trendsOf } from './measures.js';

/** Each gets an equal share of the faults. Sockets are slower, and have a lower `weight` in the operations. */
const TRANSPORTS = {
  nodes: { ranks: 5, weight: 1, nodes: 'ababc' },
  net: { ranks: 4, weight: 1, env: { NCCL_P2P_DISABLE: '1', NCCL_SHM_DISABLE: '1' } },
  shm: { ranks: 4, weight: 4, env: { NCCL_P2P_DISABLE: '1' } },
  p2p: { ranks: 4, weight: 4 },
};
const SETUPS = Object.fromEntries(
  Object.entries(TRANSPORTS).flatMap(([name, setup]) =>
    ['process', 'thread'].map((mode) => [`${mode}-${name}`, { mode, ...setup }]),
  ),
);

function positive(text) {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a whole number from 1 to 999999999.');
}

const options = new Command('npm run soak --')
  .option('--seed <number>', 'chooses the operations and the faults', positive, 1)
  .option('--faults <count>', 'inject at least this many', positive, 1000)
  .option('--operations <count>', 'check at least this many, each counted once for all its ranks', positive, 1_000_000)
  .option('--minutes <count>', 'end after this long, even short of those', positive, 60)
  .option('--jobs <count>', 'how many setups run at once', positive, 2)
  .option('--patience <ms>', 'call it a hang if a round takes this long', positive, 60_000)
  .addOption(
    new Option('--setups <names...>', 'run only these')
      .choices(Object.keys(SETUPS))
      .default(Object.keys(SETUPS), 'all'),
  )
  .addOption(
    new Option('--sabotage <kind>', 'add a bug, to see the soak fail').choices(['result', 'hang', 'leak', 'blame']),
  )
  .parse()
  .opts();

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const spread = (ms) =>
  ms.length === 0
    ? 'none'
    : `median ${quantile(ms, 0.5).toFixed(1)}, 99% ${quantile(ms, 0.99).toFixed(1)}, longest ${quantile(ms, 1).toFixed(1)} ms (${ms.length})`;

function print(title, all, since) {
  const faults = {};
  for (const [kind, count] of all.flatMap((each) => Object.entries(each.faults)))
    faults[kind] = (faults[kind] ?? 0) + count;
  const [operations, results] = ['operations', 'results'].map((key) => sum(all.map((each) => each[key])));
  const kinds = Object.keys(faults)
    .sort()
    .map((kind) => `${faults[kind]} ${kind}`);
  console.log(
    `${title}: ${sum(Object.values(faults))} faults, ${operations} operations (${results} results checked), ${((now() - since) / 1000).toFixed(0)} s`,
  );
  console.log(`  faults: ${kinds.join(', ')}`);
  console.log(`  kill to rejection: ${spread(all.flatMap((each) => each.rejections))}`);
  console.log(`  shrink: ${spread(all.flatMap((each) => each.shrinks))}`);
}

const { faults, operations, minutes, jobs, patience, sabotage, setups: names } = options;
const start = now();
const waiting = [...names];
const all = [];
const failed = [];
let interrupted = false;
// The sessions get Ctrl-C too, and say where they were.
process.once('SIGINT', () => {
  interrupted = true;
});

async function runSession(name) {
  const since = now();
  const setup = SETUPS[name];
  // V8 otherwise doubles its young generation whenever it likes, up to 32 MiB in 128 mappings, which looks like a leak.
  const execArgv = ['--min-semi-space-size=4', '--max-semi-space-size=4'];
  const child = fork(new URL('./session-main.js', import.meta.url), { execArgv });
  child.send({
    ...{ setup, sabotage, patience, faults: faults / names.length },
    seed: options.seed * 16 + Object.keys(SETUPS).indexOf(name),
    operations: Math.ceil((operations * setup.weight) / sum(names.map((each) => SETUPS[each].weight))),
    deadline: since + (start + minutes * 60_000 - since) / Math.ceil((waiting.length + 1) / jobs),
  });
  let report;
  child.once('message', (message) => {
    report = message;
  });
  const [code, signal] = await once(child, 'close');
  if (!report) return `its process ended with ${signal ?? code}`;

  const { figures, problem } = report;
  all.push(figures);
  print(name, [figures], since);
  if (problem) return problem;
  const trends = trendsOf(figures.samples, figures.operations);
  const shown = trends.map(({ what, levels }) => `${what} ${levels.map((level) => +level.toFixed(1)).join(' → ')}`);
  console.log(`  by thirds: ${shown.join('; ') || 'too few rounds to tell leaks'}`);
  const rising = trends.filter(({ flat }) => !flat).map(({ what }) => what);
  return rising.length > 0 && `a leak: ${rising.join(', ')}`;
}

async function runSessions() {
  while (waiting.length > 0 && !interrupted) {
    const name = waiting.shift();
    const problem = await runSession(name);
    if (!problem) continue;
    console.log(`${name} FAILED: ${problem}`);
    failed.push(name);
  }
}

await Promise.all(Array.from({ length: Math.min(jobs, names.length) }, runSessions));
print('total', all, start);
failed.push(...waiting);
console.log(`Seed ${options.seed}: ${failed.length > 0 ? `FAILED in ${failed.join(', ')}` : 'clean'}`);
process.exitCode = failed.length > 0 ? 1 : 0;
