import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { ratioToFastest } from '../bench/compare.js';
import { summary } from '../bench/targets.js';
import { statistics } from '../dist/cli/perf/results.js';
import { fit } from '../dist/cli/perf/table.js';

const here = (path) => new URL(path, import.meta.url);
const CLI = fileURLToPath(here('../dist/cli/main.js'));
const BRIEF = '-w 0 -n 2';
const scratch = mkdtempSync(join(tmpdir(), 'tsccl-perf-'));
after(() => rmSync(scratch, { recursive: true }));

function tsccl(args, env) {
  return new Promise((resolve) => {
    execFile(
      process.execPath,
      [CLI, ...args],
      { cwd: scratch, env: { ...process.env, ...env } },
      (error, stdout, stderr) => resolve({ status: error?.code ?? 0, stdout, stderr }),
    );
  });
}

const perf = (line, env) => tsccl(['perf', ...line.split(' ')], env);
const rowsOf = (stdout) => stdout.match(/^ .*/gm).map((line) => line.trim().split(/ +/));
const readJson = (name) => JSON.parse(readFileSync(join(scratch, name), 'utf8'));
const near = (actual, expected) => assert.ok(Math.abs(actual / expected - 1) < 1e-9, `${actual} is not ${expected}`);

let runs = 0;

/** Runs each command line under one launcher, expects them all to pass, and returns their JSON. */
async function perfUnderLauncher(ranks, lines) {
  const names = lines.map(() => `${runs++}.json`);
  const commands = lines.map((line, i) => `${line} ${BRIEF} -J ${names[i]}`.split(' '));
  const script = fileURLToPath(here('fixtures/perf-many.js'));
  const { status, stdout, stderr } = await tsccl(['run', '-n', `${ranks}`, script, JSON.stringify(commands)]);
  assert.equal(status, 0, stdout + stderr);
  assert.equal(stdout.match(/Collective test starting/g).length, lines.length);
  const documents = names.map(readJson);
  for (const { results, config } of documents) {
    assert.equal(config.devices.length, ranks);
    for (const row of results) assert.deepEqual([row.out_of_place.nwrong, row.in_place.nwrong], [0, 0]);
  }
  return documents;
}

test('prints the header, rows and footer of nccl-tests', async () => {
  const { status, stdout, stderr } = await perf('all_reduce_perf -b 8 -e 0.5k -f 64');
  assert.deepEqual([status, stderr], [0, '']);
  const half = '( +[\\d.e+]+){3} +0';
  const expected = [
    /^# tsccl perf version \d/,
    /^# Collective test starting: all_reduce_perf$/,
    /^# nThread 1 nGpus 0 minBytes 8 maxBytes 512 step: 64\(factor\) warmup iters: auto iters: auto agg iters: 1 valid/,
    /^# ranks: 2 hosts: 1 transports: (P2P|SHM) buffers: alloc form: sync$/,
    /^#$/,
    /^# Using devices$/,
    /^# {2}Rank {2}0 Group {2}0 Pid +\d+ on /,
    /^# {2}Rank {2}1 Group {2}0 Pid +\d+ on /,
    /^#$/,
    /^# +out-of-place +in-place$/,
    /^# {7}size {9}count {6}type {3}redop {4}root( {5}time {3}algbw {3}busbw {2}#wrong){2}$/,
    /^# +\(B\) +\(elements\)( +\(us\) +\(GB\/s\) +\(GB\/s\)){2}$/,
    new RegExp(`^ {11}8 {13}2 {5}float {5}sum {6}-1${half}${half}$`),
    new RegExp(`^ {9}512 {11}128 {5}float {5}sum {6}-1${half}${half}$`),
    /^# Out of bounds values : 0 OK$/,
    /^# Avg bus bandwidth {4}: [\d.]+$/,
    /^#$/,
    /^# Collective test concluded: all_reduce_perf$/,
    /^#$/,
  ];
  const lines = stdout.trimEnd().split('\n');
  assert.equal(lines.length, expected.length, stdout);
  for (const [i, line] of lines.entries()) assert.match(line, expected[i]);
});

test('every collective is right, and its bandwidth follows the formulas', async () => {
  // For 4 ranks and 100000 bytes: size, count, the bytes that algbw counts, and busbw over algbw.
  const whole = [100000, 25000, 100000];
  const blocks = [99968, 6248, 99968, 0.75];
  const cases = Object.entries({
    allReduce: [...whole, 1.5],
    broadcast: [...whole, 1],
    reduce: [...whole, 1],
    sendrecv: [...whole, 1],
    all_gather: blocks,
    reduce_scatter: blocks,
    alltoall: blocks,
    gather: blocks,
    scatter: blocks,
    alltoallv: [99960, 6248, 99960, 0.75],
    hypercube: [99968, 6248, 74976, 1],
  });
  const ways = ['-r 1', '-r 3 --buffers plain --form promise -m 2 -u 1'];
  const lines = cases.flatMap(([name]) => ways.map((way) => `${name} -b 0 -e 100000 -i 100000 ${way}`));
  for (const [i, { results, average_bus_bandwidth }] of (await perfUnderLauncher(4, lines)).entries()) {
    const [size, count, moved, factor] = cases[i >> 1][1];
    const [empty, row] = results;
    assert.deepEqual([empty.size, row.size, row.count], [0, size, count], lines[i]);
    for (const cell of [row.out_of_place, row.in_place]) {
      near(cell.alg_bw, moved / 1e9 / (cell.time / 1e6));
      near(cell.bus_bw, cell.alg_bw * factor);
    }
    near(average_bus_bandwidth.bandwidth, (row.out_of_place.bus_bw + row.in_place.bus_bw) / 4);
  }
});

test('runs every type, operator and root, and the timing options', async () => {
  const [all, bitwise, roots, each, cpu] = await perfUnderLauncher(3, [
    'reduce_scatter -b 1000 -e 1000 -d all -o all',
    'all_reduce -b 1000 -e 1000 -d all -o xor -z 1 -a 0',
    'reduce -b 64 -e 64 -d float16 -r -1 -N 2 -R 1 -c 2 -a 3',
    'sendrecv -b 64 -e 64 -I 1 -K 1 -z 3 -M 1',
    'alltoall -b 1M -e 1M -C 1 --form promise',
  ]);
  assert.equal(new Set(all.results.map(({ type, redop }) => type + redop)).size, 14 * 6);
  assert.equal(bitwise.results.length, 8);
  assert.deepEqual(
    roots.results.map(({ type, root }) => type + root),
    ['half0', 'half1', 'half2', 'half0', 'half1', 'half2'],
  );
  const { per_process_max_times_us: times, min_us, max_us } = each.results[0].in_place_per_iter;
  assert.deepEqual([times.length, min_us, max_us], [2, times[1], times[1]]);
  assert.ok(each.memory.peak > 2 ** 20);
  const { cpu_time, time, alg_bw } = cpu.results[0].out_of_place;
  assert.equal(time, undefined);
  assert.ok(cpu_time > 0 && cpu_time < cpu.results[0].size / alg_bw / 1000);
});

test('thread ranks share a process, split into groups, and keep the environment out of a new JSON file', async () => {
  writeFileSync(join(scratch, 'taken.json'), 'mine');
  const env = { NCCL_TESTS_SPLIT: 'MOD 2', NCCL_TESTS_TOKEN: 'hunter2' };
  const { status, stdout, stderr } = await perf(`all_gather -t 4 -b 1K -e 1K -c 0 -S 1 -J taken.json ${BRIEF}`, env);
  assert.equal(status, 0, stderr);
  const [row] = rowsOf(stdout);
  assert.deepEqual([row[1], row[3], row[8], row[12]], ['128', 'none', 'N/A', 'N/A']);
  assert.ok(Date.parse(row[13]) > 0);
  assert.equal(readFileSync(join(scratch, 'taken.json'), 'utf8'), 'mine');
  const document = readJson('taken.json.0');
  const { devices } = document.config;
  assert.equal(devices.map(({ group }) => group).join(), '0,1,0,1');
  assert.equal(new Set(devices.map(({ pid }) => pid)).size, 1);
  assert.doesNotMatch(JSON.stringify(document), /hunter2|tsccl:/);
});

const faulty = (fault, flags = '') =>
  perf(`all_reduce -b 20K -e 20K ${BRIEF}${flags}`, {
    PERF_FAULT: fault,
    NODE_OPTIONS: `--import=${here('fixtures/perf-fault.js')}`,
  });

test('wrong results are counted and fail the run', async () => {
  const [flip, swap, stale] = await Promise.all([faulty('flip', ' -c 3'), faulty('swap'), faulty('stale')]);
  const wrong = ({ stdout }) => [8, 12].map((column) => Number(rowsOf(stdout)[0][column]));
  assert.deepEqual([flip.status, swap.status, stale.status], [7, 7, 7]);
  assert.deepEqual(wrong(flip), [3, 3]);
  assert.match(flip.stdout, /^# Out of bounds values : 6 FAILED$/m);
  assert.ok(wrong(swap).every((count) => count > 5000));
  assert.deepEqual(wrong(stale), [5120, 5120]);
});

test('a dead rank gives status 3, and a timeout 4', async () => {
  const crash = await faulty('crash');
  assert.equal(crash.status, 3);
  assert.match(crash.stderr, /rank 1 exited with code 9/);
  const hang = await faulty('hang', ' -T 2 -J hang.json');
  assert.equal(hang.status, 4, hang.stderr);
  assert.match(hang.stdout, /^# error: .*rank 1/m);
  assert.equal(readJson('hang.json').errors.length, 1);
});

test('NCCL_TESTS_MIN_BW fails a run that is too slow', async () => {
  const run = (limit) => perf(`broadcast -b 1K -e 1K ${BRIEF}`, { NCCL_TESTS_MIN_BW: limit });
  const [slow, fast] = await Promise.all([run('1000000'), run('0')]);
  assert.deepEqual([slow.status, fast.status], [7, 0]);
  assert.match(slow.stdout, /^# Avg bus bandwidth .* FAILED$/m);
  assert.match(fast.stdout, /^# Avg bus bandwidth .* OK$/m);
});

test('an endless run streams its rows, and ends when nobody reads them', async () => {
  const args = [CLI, 'perf', ...`all_reduce -b 8 -e 8 -N 0 ${BRIEF}`.split(' ')];
  const child = spawn(process.execPath, args, { stdio: ['ignore', 'pipe', 'inherit'] });
  const exited = once(child, 'exit');
  for await (const chunk of child.stdout) if (/float/.test(chunk)) break;
  assert.equal((await exited)[0], 141);
});

test('refuses what it cannot do, by name', async () => {
  const refusals = [
    ['scan', /`collective` must be one of all_reduce/],
    ['all_reduce -G 1', /-G \(--cudagraph\) has no counterpart/],
    ['all_reduce --form stream', /`--form` must be one of sync, promise/],
    ['all_reduce -b 64M', /--minbytes \(67108864\) must not exceed/],
    ['all_reduce -e 1MB', /`--maxbytes` must be a size/],
    ['all_reduce -n 0', /`--iters` must be/],
    ['all_reduce -d single', /`--datatype` must be one of/],
    ['all_reduce -o xor', /an integer type for --op xor/],
    ['all_reduce -K 1', /needs --per_iter_timing/],
    ['all_reduce', /`NCCL_TESTS_SPLIT` must be/, { NCCL_TESTS_SPLIT: 'MOD 0' }],
    ['all_reduce --ranks 1 -J absent/out.json', /`--output_file` cannot be written/],
    ['reduce --ranks 1 -r 1', /`--root` must be -1 or a rank from 0 to 0/],
    ['hypercube -t 3', /needs a power of two of ranks; got 3/],
  ];
  await Promise.all(
    refusals.map(async ([line, message, env]) => {
      const { status, stdout, stderr } = await perf(line, env);
      assert.deepEqual([status, stdout], [2, ''], line);
      assert.match(stderr, message);
    }),
  );
});

test('numbers lose decimals to fit their column', () => {
  const texts = [1.234, 1234.56, 12345.6, 1234567].map((value) => fit(value, 6));
  assert.deepEqual(texts, ['1.23', '1234.6', '12346', '1.2e+6']);
});

test('statistics of iterations leave out the skipped ones', () => {
  const times = Float64Array.of(1000, 9, 2, 4, 4, 4, 5, 5, 7);
  const { min_us, max_us, avg_us, p50_us, p99_us, stdev_us, cv_pct } = statistics(times, times, 1);
  assert.deepEqual([min_us, max_us, avg_us, p50_us, p99_us, stdev_us, cv_pct], [2, 9, 5, 4, 9, 2, 40]);
});

test('the benchmark pairs samples by round and compares with the fastest peer', () => {
  // The second round of the first peer is an outlier, and the machine is slow for everyone in the third.
  const peers = [
    [3, 90, 30],
    [4, 4, 40],
  ];
  assert.equal(ratioToFastest([1, 1, 10], peers), 3);
  const result = (bytes, ratio) => ({
    part: 'allreduce',
    transport: 'shm',
    ranks: 2,
    bytes,
    ratios: { 'alloc/sync': ratio, 'plain/sync': 2 * ratio },
  });
  const [alloc, plain] = summary([result(4096, 0.1), result(16384, 1), result(2 ** 26, 16)]);
  assert.match(alloc, /16 KiB to 64 MiB +minimum 1.00 \(target 2: MISSED\), geometric mean 4.00 \(target 3: met\)/);
  assert.match(plain, /minimum 2.00 \(target 1.2: met\), geometric mean 8.00/);
});
