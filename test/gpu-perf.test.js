// `tsccl perf -g`.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { COLLECTIVES } from '../dist/cli/perf/collectives.js';
import { test } from './support/gpu.js';

const file = (path) => fileURLToPath(new URL(path, import.meta.url));
const node = async (...args) => (await promisify(execFile)(process.execPath, args)).stdout;
const SWEEP = '-b 64 -e 4M -f 256 -n 3 -w 1';

/** The `#wrong` columns of every row. */
function wrongsIn(table) {
  const rows = table.split('\n').filter((line) => /^ *\d/.test(line));
  return rows.flatMap((row) =>
    row
      .trim()
      .split(/ +/)
      .filter((_, column) => column === 8 || column === 12),
  );
}

test('every collective is measured and checked on four ranks in one thread', async () => {
  const runs = Object.keys(COLLECTIVES).map((name) => `${name} -g 4 -d bfloat16 -R 1 ${SWEEP}`.split(' '));
  const tables = await node(
    file('../dist/cli/main.js'),
    'run',
    '-n',
    '1',
    file('fixtures/perf-many.js'),
    JSON.stringify(runs),
  );
  assert.deepEqual(wrongsIn(tables.replaceAll(/^\[0\] /gm, '')), new Array(6 * runs.length).fill('0'));
});

for (const [flags, ranks] of [
  ['-g 1 --form sync', 2],
  ['-g 1 -t 3 -o mulsum -u 1 --form promise', 3],
  ['-g 2 --ranks 2 -m 2', 4],
]) {
  test(`all_reduce ${flags}`, async () => {
    const table = await node(file('../dist/cli/main.js'), 'perf', ...`all_reduce ${flags} ${SWEEP}`.split(' '));
    assert.equal(table.match(/device \d+ \[gpu\]/g).length, ranks);
    assert.deepEqual(wrongsIn(table), new Array(6).fill('0'));
  });
}
