// Times the tuner's choice against every algorithm that can be forced, on processes that act as several nodes.
import { parseArgs } from 'node:util';
import { launch } from 'tsccl';
import { median, paired } from './compare.js';
import { LENGTHS } from './drivers/tuner.js';
import { parseOptions } from './options.js';
import { HEADLINE_SIZES } from './rows.js';

const USAGE = `Usage: node bench/tuner.js [--ranks 2,4] [--nodes N] [--collective allReduce] [--sizes LIST] [--rounds N]

The ranks are divided in blocks among --nodes, by default one for each rank. --sizes and --rounds are as for npm run bench.`;

function report(sizes, [tuner, ...forced]) {
  const print = (cells) =>
    console.log(cells.map((cell, column) => String(cell).padStart(column > 3 || column === 2 ? 17 : 13)).join(''));
  print(['bytes', 'choice', 'tuner', 'to best', ...forced.map(({ name }) => name)]);
  for (const [index, bytes] of sizes.entries()) {
    const shown = ({ samples, choices }) =>
      `${median(samples[index]).toFixed(1)} (${choices[index].estimate.toFixed(0)})`;
    const ratios = forced.map(({ samples }) => paired(tuner.samples[index], samples[index], (a, b) => a / b));
    print([bytes, tuner.choices[index].variant, shown(tuner), Math.max(...ratios).toFixed(2), ...forced.map(shown)]);
  }
}

async function main() {
  const text = { type: 'string' };
  const flags = { ranks: text, nodes: text, collective: text, sizes: text, rounds: text, help: { type: 'boolean' } };
  const { nodes: given, collective = 'allReduce', help, ...shared } = parseArgs({ options: flags }).values;
  if (help) return console.log(USAGE);
  if (!Object.hasOwn(LENGTHS, collective)) throw new Error(`--collective takes one of ${Object.keys(LENGTHS)}`);
  const asFlags = Object.entries({ ranks: '2,4', rounds: 7, ...shared }).map(([flag, value]) => `--${flag}=${value}`);
  const { ranks: counts, sizes = HEADLINE_SIZES, rounds } = parseOptions(asFlags);
  for (const ranks of counts) {
    const nodes = Number(given ?? ranks);
    if (!(Number.isInteger(nodes) && nodes >= 1 && nodes <= ranks)) throw new Error(`--nodes takes 1 to ${ranks}`);
    console.log(`\n${collective} of float32, ${ranks} ranks on ${nodes} nodes: µs a call (and the model's estimate)`);
    const [results] = await launch(new URL('./drivers/tuner.js', import.meta.url), {
      ranks,
      args: [{ nodes, collective, sizes, rounds }],
    });
    report(sizes, results);
  }
}

await main();
