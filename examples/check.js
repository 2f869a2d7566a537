// Each example gives the same result on several ranks as on one.
import assert from 'node:assert/strict';
import { on } from 'node:events';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { Device } from 'tsccl/gpu';
import { runNode, runRanks } from './run.js';

function assertClose(actual, expected, tolerance) {
  assert.ok(Math.abs(actual - expected) <= tolerance * Math.abs(expected), `${actual} is not ${expected}`);
}

test('training, also when a rank is killed', async () => {
  const [untrained, alone] = [await runRanks(1, 'train.ts', 0), await runRanks(1, 'train.ts', 80)];
  assert.ok(alone.loss < untrained.loss / 2, `the loss went from ${untrained.loss} to ${alone.loss}`);
  assertClose((await runRanks(2, 'train.ts', 80)).loss, alone.loss, 1e-3);

  const job = runRanks(3, '--on-failure', 'continue', 'train.ts', 80);
  for await (const [text] of on(job.child.stdout, 'data')) if (text.includes('step 20')) break;
  const { pid } = job.child;
  process.kill(Number.parseInt(readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8'), 10), 'SIGKILL');
  const { ranks, loss } = await job;
  assert.equal(ranks, 2);
  assertClose(loss, alone.loss, 1e-3);
});

test('the solver, also on worker threads', async () => {
  const alone = await runRanks(1, 'solver.ts', 101);
  assert.ok(alone.iterations > 100 && alone.mean > 0);
  for (const other of [
    runRanks(2, 'solver.ts', 101),
    runRanks(3, 'solver.ts', 101),
    runNode('solver-workers.js', 101),
  ]) {
    assertClose((await other).mean, alone.mean, 1e-6);
  }
});

test('k-means', async () => {
  const [early, alone] = [await runRanks(1, 'kmeans.ts', 1), await runRanks(1, 'kmeans.ts', 10)];
  assert.ok(alone.spread < early.spread);
  for (const ranks of [2, 3]) {
    const { flights, spread, checksum } = await runRanks(ranks, 'kmeans.ts', 10);
    assert.deepEqual([flights, checksum], [alone.flights, alone.checksum]);
    assertClose(spread, alone.spread, 1e-9);
  }
});

test('kernels around an all-reduce', { skip: Device.count() === 0 && 'needs a GPU' }, async () => {
  const alone = await runRanks(1, 'gpu.ts');
  assertClose(alone.mean, Math.PI, 1e-4);
  assertClose((await runRanks(2, 'gpu.ts')).mean, alone.mean, 1e-5);
});
