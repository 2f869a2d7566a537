// What the tests of launchers run on their ranks, and expect of them.
import assert from 'node:assert/strict';
import { PATIENCE } from './kit.js';
import { CLI, fixture } from './processes.js';

export const SECRET = 'a secret that no log may show';
export const VERBOSE = { TSCCL_TIMEOUT: String(PATIENCE), NCCL_DEBUG: 'INFO', NCCL_DEBUG_SUBSYS: 'ALL' };

/** Waits for processes to succeed, and gives their output together. */
export async function outputOf(started) {
  const results = await Promise.all(started.map(({ ended }) => ended));
  const [stdout, stderr] = ['stdout', 'stderr'].map((name) => results.map((result) => result[name]).join(''));
  for (const { status } of results) assert.equal(status, 0, stdout + stderr);
  assert.ok(!(stdout + stderr).includes(SECRET));
  return { stdout, stderr };
}

/** Commands for the ranks of any launcher, each with a check of what `size` ranks on `nodes` hosts must print. */
export const PROGRAMS = {
  script: {
    argv: [process.execPath, fixture('cluster-rank.js')],
    check({ stdout, stderr }, size, nodes) {
      const ranks = stdout.match(/(?<=^RANK ).*/gm).map((line) => JSON.parse(line));
      ranks.sort((a, b) => a.rank - b.rank);
      const sums = new Array(3).fill((size * (size + 1)) / 2);
      const [{ secret }] = ranks;
      assert.deepEqual(
        ranks.map(({ listenedOn, address, ...rest }) => rest),
        Array.from({ length: size }, (_, rank) => ({ rank, size, nodeCount: nodes, sums, secret })),
      );
      assert.match(secret, /^[0-9a-f]{64}$/);
      assert.ok(!stderr.includes(secret));
      // On one machine no port is opened, and on several only rank 0 has a door.
      assert.deepEqual(
        ranks.filter(({ listenedOn }) => listenedOn.length > 0).map(({ rank }) => rank),
        nodes > 1 ? [0] : [],
      );
      return ranks;
    },
  },
  harness: {
    argv: [process.execPath, '--test-reporter=tap', fixture('harness/any-launcher.js')],
    check({ stdout, stderr }, size, nodes) {
      assert.deepEqual(stdout.match(/^# (pass|fail) \d+/gm), ['# pass 2', '# fail 0']);
      const expected = ['first', 'second'].map((name) => `${name}: ${size} ranks on ${nodes}`);
      assert.deepEqual(stderr.match(/(first|second): \d+ ranks on \d+/g), expected);
    },
  },
  perf: {
    argv: [process.execPath, CLI, 'perf', 'all_reduce', '-b', '1K', '-e', '1K', '-n', '2', '-w', '1'],
    check({ stdout }, size, nodes) {
      const headings = stdout.match(/^# ranks: .*/gm);
      assert.equal(headings.length, 1, stdout);
      assert.match(headings[0], new RegExp(`ranks: ${size} hosts: ${nodes} transports: ${nodes > 1 ? 'NET' : 'P2P'}`));
      assert.match(stdout, /Out of bounds values : 0 OK/);
    },
  },
};
