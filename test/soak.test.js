import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { trendsOf } from '../soak/measures.js';
import { startNode } from './support/processes.js';

const SOAK = fileURLToPath(new URL('../soak/main.js', import.meta.url));

const soak = (t, words) => startNode(t, [SOAK, ...words.split(' ')]).ended;

describe('the soak', { concurrency: 2, timeout: 120_000 }, () => {
  test('ends clean', async (t) => {
    const { status, stdout, stderr } = await soak(t, '--faults 6 --operations 400 --setups process-nodes thread-p2p');
    assert.equal(status, 0, stdout + stderr);
    const [, faults, operations] = /^total: (\d+) faults, (\d+) operations/m.exec(stdout);
    assert.ok(faults >= 6 && operations >= 400, stdout);
  });

  for (const [sabotage, message] of [
    ['result', /AssertionError.*element \d+ of \d+ is/],
    ['hang --patience 1000', /In round 1, a hang: no round has started for 1000 ms/],
  ]) {
    test(`fails with --sabotage ${sabotage}`, async (t) => {
      const { status, stdout } = await soak(
        t,
        `--faults 1 --operations 200 --setups process-p2p --sabotage ${sabotage}`,
      );
      assert.match(stdout, message);
      assert.equal(status, 1);
    });
  }

  test('takes a steady rise for a leak, but not a warm-up or a spike', () => {
    const isFlat = (descriptorsAt) => {
      const samples = Array.from({ length: 45 }, (_, index) => ({ descriptors: descriptorsAt(index) }));
      return trendsOf(samples, 0).find(({ what }) => what === 'descriptors').flat;
    };
    const shapes = [(index) => index >> 1, (index) => Math.min(index, 12), (index) => (index > 40 ? 99 : 0)];
    assert.deepEqual(shapes.map(isFlat), [false, true, true]);
  });
});
