// Draws the README's chart from the JSON of `npm run bench`: node bench/chart.js results.json > docs/ratios.svg
import { readFileSync } from 'node:fs';
import { parse, View } from 'vega';
import { compile } from 'vega-lite';

const LINES = {
  'shm alloc/sync': 'Shared memory, comm.alloc',
  'shm plain/sync': 'Shared memory, plain arrays',
  'tcp plain/sync': 'TCP, plain arrays',
};

const values = JSON.parse(readFileSync(process.argv[2], 'utf8'))
  .results.filter(({ part }) => part === 'allreduce')
  .flatMap(({ transport, ranks, bytes, ratios }) =>
    Object.entries(ratios)
      .map(([variant, ratio]) => ({ line: LINES[`${transport} ${variant}`], ranks: `${ranks} ranks`, bytes, ratio }))
      .filter(({ line }) => line),
  );
const label =
  "datum.value < 1024 ? datum.value + ' B' : datum.value < 1048576 ? datum.value / 1024 + ' KiB' : datum.value / 1048576 + ' MiB'";
const x = {
  field: 'bytes',
  type: 'quantitative',
  title: null,
  scale: { type: 'log', base: 2 },
  axis: { values: [8, 1024, 2 ** 18, 2 ** 26], labelExpr: label },
};
const y = { field: 'ratio', type: 'quantitative', title: 'Times as fast' };
const color = {
  field: 'line',
  title: null,
  legend: { orient: 'bottom', labelLimit: 0 },
  scale: { range: ['#0072b2', '#009e73', '#d55e00'] },
};

const { spec } = compile({
  title: 'float32 all-reduce on 2 cores, against the fastest of Open MPI, MPICH and Gloo',
  data: { values },
  facet: { column: { field: 'ranks', title: null } },
  spec: {
    width: 230,
    height: 190,
    layer: [
      { mark: { type: 'line', point: true }, encoding: { x, y, color } },
      { mark: { type: 'rule', strokeDash: [4, 3] }, encoding: { y: { datum: 1 } } },
    ],
  },
});
console.log(await new View(parse(spec), { renderer: 'none' }).toSVG());
