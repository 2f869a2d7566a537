// Times each example on one rank and on two, taking turns, and prints the median of the rounds' ratios.
import { runNode, runRanks } from './run.js';

const ROUNDS = 5;
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

const table = {};
for (const words of [['train.ts'], ['kmeans.ts'], ['solver.ts', 768], ['solver.ts', 256], ['solver.ts', 64]]) {
  const ways = { '1 rank': () => runRanks(1, ...words), '2 ranks': () => runRanks(2, ...words) };
  if (words[0] === 'solver.ts') ways['2 workers'] = () => runNode('solver-workers.js', words[1]);
  const rounds = [];
  for (let round = 0; round < ROUNDS; round++) {
    rounds.push([]);
    for (const run of Object.values(ways)) rounds[round].push((await run()).ms);
  }
  const cells = Object.keys(ways).map((name, way) => {
    const ratio = median(rounds.map((times) => times[0] / times[way]));
    return [name, `${median(rounds.map((times) => times[way]))} ms, ${ratio.toFixed(2)}x`];
  });
  table[words.join(' ')] = Object.fromEntries(cells);
}
console.table(table);
