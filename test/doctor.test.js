import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { createUniqueId } from 'tsccl';
import { checkPlatform } from '../dist/os/platform.js';
import { CLI, start, startNode } from './support/processes.js';

const summarise = (stdout) =>
  JSON.parse(stdout)
    .map(({ level, topic, text, advice }) => `${level} ${topic} ${text} -> ${advice}`)
    .join('\n');

/** Runs the doctor as one rank for each of these environments. */
function asJob(t, envs) {
  const job = { TSCCL_ID: createUniqueId(), TSCCL_SIZE: `${envs.length}` };
  return Promise.all(
    envs.map((env, rank) => startNode(t, [CLI, 'doctor', '--json'], { ...job, TSCCL_RANK: `${rank}`, ...env }).ended),
  );
}

describe('tsccl doctor', { concurrency: 2 }, () => {
  test('tries each transport, and says what to do about limits and settings', async (t) => {
    const limited = ['sh', '-c', 'ulimit -n 512 && exec "$@"', 'sh', process.execPath, CLI, 'doctor', '--json'];
    const { status, stdout } = await start(t, limited, { NCCL_P2P_LEVEL: 'LOC', NCCL_DEBGU: 'INFO' }).ended;
    assert.equal(status, 0);
    for (const line of [
      /^warning Limits .* 512 files.* -> .*ulimit -n/m,
      /^warning Settings NCCL_DEBGU is ignored.* -> Check its spelling/m,
      /^warning P2P Not used: .* SHM.* -> Unset/m,
      /^ok SHM Works .* µs, .* GB\/s/m,
      /^ok NET Works/m,
      /^ok Launcher None/m,
    ]) {
      assert.match(summarise(stdout), line);
    }
  });

  test('fails for a malformed setting, or half of a launcher', async (t) => {
    const { status, stdout } = await startNode(t, [CLI, 'doctor'], { NCCL_BUFFSIZE: '4M', PMI_SIZE: '4' }).ended;
    assert.equal(status, 1);
    assert.match(stdout, /^error {3}Settings {2}.*NCCL_BUFFSIZE.*\n {18}-> /m);
    assert.match(stdout, /^error {3}Launcher {2}PMI_SIZE announces several ranks/m);
  });

  test('in a job measures each pair and compares the ranks, but shows no secret', async (t) => {
    const [first, ...others] = await asJob(t, [
      { TSCCL_SECRET: 'a'.repeat(20) },
      { TSCCL_TIMEOUT: '90000' },
      { NCCL_HOSTID: 'other' },
    ]);
    assert.deepEqual([first.status, ...others.map(({ status, stdout }) => `${status}${stdout}`)], [0, '0', '0']);
    const report = summarise(first.stdout);
    assert.deepEqual(report.match(/\d and \d: \w+(?=, [\d.]+ µs, [\d.]+ GB)/g), [
      '0 and 1: P2P',
      '0 and 2: NET',
      '1 and 2: NET',
    ]);
    assert.match(report, /^warning Pair 0 and 2: .* although both are on /m);
    assert.match(report, /^warning Settings TSCCL_TIMEOUT is unset on ranks 0, 2 but 90000 on rank 1/m);
    assert.doesNotMatch(report, /aaaa|tsccl:/);
  });

  test('in a job that cannot start says why, once', async (t) => {
    const [first, second] = await asJob(t, [{}, { NCCL_ALGO: 'Ring' }]);
    assert.deepEqual([first.status, second.stdout], [1, '']);
    assert.match(summarise(first.stdout), /^error Job Ranks disagree on their settings: algorithm/m);
  });
});

test('another platform gets one sentence', () => {
  checkPlatform({ platform: 'linux', arch: 'arm64' });
  for (const other of [
    { platform: 'darwin', arch: 'arm64' },
    { platform: 'linux', arch: 'ppc64' },
  ]) {
    assert.throws(() => checkPlatform(other), { code: 'SystemError', message: /^tsccl runs only on Linux[^.\n]*$/ });
  }
});
