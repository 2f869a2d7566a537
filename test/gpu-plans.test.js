// What the GPU back end works out on the host, and how tsccl behaves without a GPU.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { init, initAll } from 'tsccl';
import { CANDIDATES } from '../dist/algorithms/candidates.js';
import { blocksOf } from '../dist/algorithms/problem.js';
import { familyOf } from '../dist/algorithms/tuner.js';
import { fuse } from '../dist/gpu/fusion.js';
import { Limit, Linked, Step } from '../dist/gpu/kernels/layout.js';
import { segmentsOf } from '../dist/gpu/linked-launch.js';
import { WindowGeometry } from '../dist/gpu/window-geometry.js';
import { Kind } from '../dist/plan/fingerprint.js';
import { failure } from './support/kit.js';
import { runScript } from './support/ranks.js';

const upTo = (length) => [...Array(length).keys()];

/** Each rank's steps, for every algorithm that kernels run. */
function plansOf(kind, size, count = 1000) {
  const blocks = blocksOf(new Array(size).fill(count));
  const problem = { size, nodes: [upTo(size)], root: size - 1, count, inputs: blocks, outputs: blocks };
  return CANDIDATES[kind]
    .filter((candidate) => ['DDA', 'Ring'].includes(familyOf(candidate)))
    .map(({ variant, algorithm }) => ({
      variant,
      ranks: upTo(size).map((rank) =>
        algorithm({ ...problem, rank }).map((step) => ({ input: 0, output: 0, reduces: 0, ...step })),
      ),
    }));
}

const KINDS = upTo(Kind.Barrier + 1);

test('fused moves give every output element its sources, once and in rank order', () => {
  const count = 200;
  const from = (ranks, index) => ranks.map((rank) => `${rank}:${index}`).join();
  const expectations = {
    [Kind.AllReduce]: (size) => upTo(count).map((i) => from(upTo(size), i)),
    [Kind.Reduce]: (size, rank) => upTo(rank === size - 1 ? count : 0).map((i) => from(upTo(size), i)),
    [Kind.Scan]: (_, rank) => upTo(count).map((i) => from(upTo(rank + 1), i)),
    [Kind.ExclusiveScan]: (_, rank) => upTo(count).map((i) => from(upTo(rank), i)),
    [Kind.ReduceScatter]: (size, rank) => upTo(count).map((i) => from(upTo(size), rank * count + i)),
    [Kind.Broadcast]: (size) => upTo(count).map((i) => from([size - 1], i)),
    [Kind.AllGather]: (size) => upTo(size * count).map((i) => from([Math.floor(i / count)], i % count)),
    [Kind.Scatter]: (size, rank) => upTo(count).map((i) => from([size - 1], rank * count + i)),
    [Kind.AllToAll]: (size, rank) =>
      upTo(size * count).map((i) => from([Math.floor(i / count)], rank * count + (i % count))),
  };
  for (const [kind, expected] of Object.entries(expectations)) {
    for (const size of [1, 2, 5]) {
      for (const { ranks } of plansOf(kind, size, count).filter(({ variant }) => variant !== 'Ring')) {
        const outputs = ranks.map(() => []);
        for (const move of fuse(ranks)) {
          for (const [rank, offset] of move.targets) {
            for (const i of upTo(move.count)) {
              assert.equal(outputs[rank][offset + i], undefined);
              outputs[rank][offset + i] = move.sources.map(([source, start]) => `${source}:${start + i}`).join();
            }
          }
        }
        assert.deepEqual(
          outputs,
          upTo(size).map((rank) => expected(size, rank)),
        );
      }
    }
  }
});

test('ranks whose lengths disagree are not fused', () => {
  const [short, long] = [10, 11].map((count) => plansOf(Kind.Gather, 2, count)[0].ranks);
  assert.equal(fuse([short[0], long[1]]), undefined);
});

test('gated launches never deadlock, nor overrun a link', () => {
  for (const size of [2, 3, 6]) {
    for (const { variant, ranks } of KINDS.flatMap((kind) => plansOf(kind, size))) {
      // Two calls in a row, in which a step has a round for each 64 elements.
      const queues = ranks.map((steps) => {
        const cut = steps.map((step) => ({ ...step, rounds: Math.max(1, Math.ceil(step.count / 64)) }));
        const segments = [...segmentsOf(cut, cut.length * Math.max(...cut.map(({ rounds }) => rounds)))];
        return [...segments, ...segments];
      });
      const waiting = ranks.map(() => new Array(size).fill(0));
      const launch = (rank) => {
        const { receives, sends } = queues[rank][0] ?? {};
        if (!receives || [...receives].some(([peer, count]) => waiting[peer][rank] < count)) return false;
        if ([...sends].some(([peer, count]) => waiting[rank][peer] + count > Limit.Depth)) return false;
        for (const [peer, count] of receives) waiting[peer][rank] -= count;
        for (const [peer, count] of sends) waiting[rank][peer] += count;
        return queues[rank].shift();
      };
      while (upTo(size).some(launch));
      assert.deepEqual([queues.flat(), new Set(waiting.flat())], [[], new Set([0])], `${variant} on ${size} ranks`);
    }
  }
});

test("the longest programs and a step's LL messages fit in a block's memory", () => {
  for (const steps of KINDS.flatMap((kind) => plansOf(kind, Limit.Ranks)).flatMap(({ ranks }) => ranks)) {
    const operands = steps.flatMap(({ from, to }) => [...from, ...to]).length;
    assert.ok(Linked.Windows + Limit.Ranks + steps.length * Step.Size + operands <= Limit.ProgramCells);
  }
  for (const size of upTo(Limit.Ranks).map((index) => index + 1)) {
    const { llBytes, bytes } = new WindowGeometry({ size, share: 132, minBlocks: 1, maxBlocks: Infinity });
    assert.ok(llBytes > 0 && llBytes * (size + 1) <= Limit.InboxBytes && bytes <= 80 * 2 ** 20);
  }
});

test('a bad device is refused by name', async () => {
  await failure(
    init({ device: 'first' }),
    'InvalidArgument',
    /`device` must be a Device, the index of one, or 'local'/,
  );
  await failure(initAll([0, -1]), 'InvalidArgument', /`devices\[1\]` must be/);
  await failure(initAll([]), 'InvalidArgument', /`devices.length`/);
});

test('without a GPU there are none, asking for one says what to do, and the rest works', async () => {
  const env = { CUDA_VISIBLE_DEVICES: '-1', HIP_VISIBLE_DEVICES: '-1' };
  const script = async (url) => {
    const { Device } = await import(url);
    assert.equal(Device.count(), 0);
    for (const action of [() => new Device(0), () => init({ device: 'local' }), () => initAll([0, 0])]) {
      await failure(action, 'DeviceError', /There is no GPU to use\. Install/);
    }
    const comms = await initAll(2);
    assert.deepEqual(await Promise.all(comms.map((comm) => comm.allReduce(2))), [4, 4]);
  };
  const { status, stderr } = await runScript(script, {
    env,
    args: [new URL('../dist/gpu/index.js', import.meta.url).href],
  });
  assert.deepEqual([status, stderr], [0, '']);
});
