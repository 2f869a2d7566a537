import assert from 'node:assert/strict';
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { after, test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { readSeries } from '../dist/cli/report/series.js';
import { CLI, start, startNode } from './support/processes.js';

const folder = mkdtempSync(join(tmpdir(), 'report-'));
after(() => rmSync(folder, { recursive: true }));

function save(name, content) {
  writeFileSync(join(folder, name), typeof content === 'string' ? content : JSON.stringify(content));
  return join(folder, name);
}

const find = (program) =>
  process.env.PATH.split(delimiter)
    .map((at) => join(at, program))
    .find(existsSync);
const perf = (t, ...words) => startNode(t, [CLI, 'perf', ...words]).ended;

const cell = (time, nwrong = 0) => ({ time, alg_bw: 1, bus_bw: 100 / time, nwrong });
const row = (size, time, more) => ({
  size,
  type: 'float',
  redop: 'sum',
  root: '    -1',
  out_of_place: cell(time),
  in_place: cell(2 * time),
  ...more,
});
/** In the form that nccl-tests writes. */
const NCCL = {
  version: 3,
  args: ['./build/all_reduce_perf', '-b', '0'],
  env: ['TOKEN=hunter2'],
  nccl_version: 23007,
  config: { nthreads: 1, ngpus: 4, devices: [{}, {}] },
  results: [
    row(0, 1),
    row(8, 5),
    row(8, 50),
    row(8, 7),
    row(64, 9, { in_place: { time: 'nan', bus_bw: 'nan', nwrong: null } }),
  ],
};

test("nccl-tests' results give a line of medians, however the file was saved", () => {
  const text = JSON.stringify(NCCL, null, 2);
  for (const content of [text, `\ufeff${text.replaceAll('\n', '\r\n')}\r\n`]) {
    const [{ label, out_of_place, in_place }, ...others] = readSeries(save('nccl.json', content));
    assert.deepEqual([label, others], ['nccl.json: NCCL all_reduce, 8 ranks, float, sum', []]);
    assert.deepEqual(
      out_of_place.map(({ bytes, microseconds }) => [bytes, microseconds]),
      [
        [8, 7],
        [64, 9],
      ],
    );
    assert.equal(in_place.length, 1);
  }
});

test('a bad report or overlay is refused before anything is measured', { concurrency: true }, async (t) => {
  const page = join(folder, 'refused.html');
  const good = save('good.json', NCCL);
  const cases = [
    [['--report', page], /missing required argument/],
    [['all_reduce', '--overlay', good], /needs --report/],
    [['all_reduce', '--report', good], /ends in \.html/],
    [['--report', join(folder, 'no/such.html'), '--overlay', good], /cannot be written/],
    [['all_reduce', '--report', join(folder, 'no/such.html')], /cannot be written/],
    [['--report', page, '--overlay', join(folder, 'absent.json')], /ENOENT/],
    [['--report', page, '--overlay', save('table.json', '# size')], /not JSON/],
    [['--report', page, '--overlay', save('null.json', 'null')], /no list of `results`/],
    [['--report', page, '--overlay', save('empty.json', { results: [{}] })], /no row/],
  ];
  for (const [words, message] of cases) {
    const { status, stdout, stderr } = await perf(t, ...words);
    assert.deepEqual([status, stdout], [2, ''], stderr);
    assert.match(stderr, message);
  }
  assert.ok(!existsSync(page));
});

test('the page draws a run and its overlays in a browser, alone, with their text as text', {
  skip: !find('chromium') && 'needs Chromium',
}, async (t) => {
  const type = '</script><img src=x onerror="window.hacked=1">';
  const hostile = save('hostile.json', { ...NCCL, results: [row(8, 3, { type, in_place: cell(4, 2) })] });
  const path = join(folder, 'page.html');
  const { status, stdout } = await perf(
    t,
    'all_reduce',
    ...'-b 8 -e 512 -f 8 -n 5 -w 1 --report'.split(' '),
    path,
    '--overlay',
    hostile,
  );
  assert.equal(status, 0);
  assert.ok(!stdout.includes('\x1b') && !readFileSync(path, 'utf8').includes('hunter2'));

  const { chromium } = await import('playwright-core');
  const browser = await chromium.launch({ executablePath: find('chromium') });
  t.after(() => browser.close());
  const page = await browser.newPage();
  const events = [];
  page.on('request', (request) => events.push(request.url())).on('pageerror', (error) => events.push(error));
  await page.goto(pathToFileURL(path).href);
  const lines = () =>
    page.evaluate(`Chart.getChart('microseconds').data.datasets.map(({ label, data }) => ({ label, data }))`);
  const [own, other] = await lines();
  assert.deepEqual(
    [own.label, own.data.map(({ x }) => x)],
    ['This run: tsccl all_reduce, 2 ranks, float, sum', [8, 64, 512]],
  );
  assert.deepEqual([other.label.includes(type), other.data], [true, [{ x: 8, y: 3 }]]);
  await page.selectOption('select', 'in_place');
  assert.deepEqual((await lines())[1].data, [{ x: 8, y: 4 }]);
  assert.match(await page.innerText('details:last-of-type summary'), /onerror.* 2 wrong elements/);
  assert.deepEqual([events, await page.evaluate('window.hacked')], [[pathToFileURL(path).href], undefined]);
});

test('a terminal shows which row is being measured', { skip: !find('script') && 'needs script(1)' }, async (t) => {
  const command = '"$NODE" "$CLI" perf all_reduce -b 8 -e 32 -f 2 -n 5 -w 1';
  const env = { NODE: process.execPath, CLI, TERM: 'xterm', SHELL: '/bin/sh' };
  const { stdout } = await start(t, ['script', '-qc', command, '/dev/null'], env).ended;
  assert.deepEqual(
    stdout.match(/Measuring row \d of \d/g),
    [1, 2, 3].map((row) => `Measuring row ${row} of 3`),
  );
});
