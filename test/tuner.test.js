import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { test as onRanks } from 'tsccl/test';
import { upTo } from '../dist/algorithms/problem.js';
import { resolveSettings } from '../dist/config/settings.js';
import { Kind } from '../dist/plan/fingerprint.js';
import { blocks, PLACEMENTS } from './support/placements.js';
import { open } from './support/setups.js';
import { CLUSTER, surveyor } from './support/survey.js';

const LOOPBACK = { threadsPerCore: 8, linkSpeed: Infinity };
/** From 4 bytes to 1 GiB. */
const COUNTS = upTo(8).map((power) => 16 ** power);

const settingsOf = (config, env) => open({ config, env }, resolveSettings);

async function variantOf(nodes, kind, count, config, env) {
  return surveyor(nodes, 0, { settings: await settingsOf(config, env) }).plan(kind, count).variant;
}

/** The most sockets that any of some ranks has, once `use` has made its plans. */
function mostSockets(nodes, options, use) {
  const ranks = nodes.flat();
  const sampled = ranks.filter((_, index) => index % (1 + 6 * Math.floor(ranks.length / 60)) === 0);
  return Math.max(
    ...sampled.map((rank) => {
      const survey = surveyor(nodes, rank, options);
      use(survey);
      return survey.sockets.size;
    }),
  );
}

describe('sockets for each rank grow no faster than the logarithm of the nodes', () => {
  const SHAPES = [
    [16, 4],
    [17, 1],
    [64, 1],
    [100, 3],
    [256, 2],
  ];
  // The partners of Doubling, three neighbours in each tree, and those at 1, 2, 4 and 8 places either way.
  const limit = (nodes) => Math.ceil(Math.log2(nodes)) + 6 + 8;

  test('for all-reduces of every size together', () => {
    for (const [nodes, ranks] of SHAPES) {
      for (const conditions of [CLUSTER, LOOPBACK]) {
        const sockets = (counts) =>
          mostSockets(blocks(nodes, ranks), { conditions }, ({ plan }) =>
            counts.map((count) => plan(Kind.AllReduce, count)),
          );
        assert.ok(sockets([1]) <= Math.ceil(Math.log2(nodes)), `${nodes} nodes`);
        assert.ok(sockets(COUNTS) <= Math.min(limit(nodes), nodes - 2), `${nodes} nodes`);
      }
    }
  });

  test('for every collective that can be passed on, whatever its root', async () => {
    const kinds = [
      'AllReduce',
      'Reduce',
      'Broadcast',
      'AllGather',
      'ReduceScatter',
      'Scan',
      'ExclusiveScan',
      'Barrier',
      'Split',
    ];
    for (const deterministic of [false, true]) {
      const sockets = mostSockets(blocks(64, 2), { settings: await settingsOf({ deterministic }) }, ({ plan }) => {
        for (const kind of kinds)
          for (const root of [0, 37, 90, 127]) for (const count of [1, 2 ** 20]) plan(Kind[kind], count, root);
      });
      assert.ok(sockets <= limit(64) + 2, `${sockets}`);
    }
  });

  test('for the ranks that receive a scatter or a value', () => {
    const { plan, sockets } = surveyor(blocks(256, 1), 77);
    for (const kind of [Kind.Scatter, Kind.BroadcastValue]) plan(kind, 5);
    assert.equal(sockets.size, 1 + 8);
  });

  test('when everything connects at init, which leaves nothing for later', () => {
    const nodes = blocks(64, 2);
    const most = mostSockets(nodes, {}, ({ planner, plan, sockets }) => {
      planner.connectAll();
      const connected = sockets.size;
      for (const kind of [Kind.AllReduce, Kind.Broadcast, Kind.AllGather])
        for (const count of COUNTS) plan(kind, count);
      assert.equal(sockets.size, connected);
    });
    assert.ok(most <= limit(64) + 2, `${most}`);
  });
});

describe('the tuner', () => {
  test('takes few hops for a small all-reduce, and sends little for a large one', async () => {
    assert.equal(await variantOf(blocks(2, 1), Kind.AllReduce, 2), 'OneShot');
    assert.equal(await variantOf(blocks(64, 8), Kind.AllReduce, 2), 'Doubling');
    assert.equal(await variantOf(blocks(4, 8), Kind.AllReduce, 2 ** 26), 'Hierarchical');
    assert.equal(await variantOf(blocks(4096, 1), Kind.AllReduce, 2 ** 26), 'Tree');
  });

  test('keeps to DDA on one node, or else Ring, unless told otherwise', async () => {
    const node = PLACEMENTS.oneNode(24);
    for (const [count, algorithm, variant] of [
      [2, undefined, 'OneShot'],
      [2 ** 24, undefined, 'TwoShot'],
      [2, '^DDA', 'Ring'],
      [2, '^OneShot', 'TwoShot'],
      [2 ** 24, 'OneShot', 'OneShot'],
      [2, 'Tree,Ring', 'Ring'],
      [2, 'Tree', 'Tree'],
      [2, 'PAT', 'OneShot'],
    ]) {
      assert.equal(await variantOf(node, Kind.AllReduce, count, { algorithm }), variant, algorithm);
    }
  });

  test('leaves a collective free if the named algorithms cannot run it', async () => {
    assert.equal(await variantOf(blocks(4, 1), Kind.Broadcast, 2, { algorithm: 'Tree' }), 'OneShot');
    assert.equal(await variantOf(blocks(16, 1), Kind.AllReduce, 2, { algorithm: 'DDA' }), 'OneShot');
    assert.equal(await variantOf(blocks(17, 2), Kind.AllReduce, 2, { algorithm: 'DDA' }), 'Doubling');
  });

  test('uses PAT as NCCL_PAT_ENABLE allows', async () => {
    const usesPat = async (ranks, NCCL_PAT_ENABLE) =>
      (await variantOf(blocks(20, ranks), Kind.AllGather, 1, { algorithm: 'PAT' }, { NCCL_PAT_ENABLE })) === 'PAT';
    const found = [];
    for (const ranks of [1, 2]) for (const enable of ['0', '1', '2']) found.push(await usesPat(ranks, enable));
    assert.deepEqual(found, [false, true, true, false, true, false]);
  });

  test('heeds the speed of the network', () => {
    const variantAt = (linkSpeed) =>
      surveyor(blocks(8, 1), 0, { conditions: { ...CLUSTER, linkSpeed } }).plan(Kind.AllReduce, 1024).variant;
    assert.equal(variantAt(12.5), 'OneShot');
    assert.notEqual(variantAt(0.0125), 'OneShot');
  });
});

const env = { NCCL_DEBUG: 'INFO', NCCL_DEBUG_SUBSYS: 'INIT,TUNING', NCCL_ALGO: 'Tree' };

onRanks('the topology and the logs show the nodes', { ranks: 6, nodes: 4, placement: 'roundRobin', env }, async (t) => {
  const log = t.captureLog();
  const comm = await t.communicator();
  const { rings, trees, path } = comm.topology;
  assert.deepEqual([rings, path.type], [[[0, 4, 1, 5, 2, 3]], 'NET']);
  const all = await comm.allGatherValue(trees);
  const parents = [
    [null, 2, 0, 2, 0, 1],
    [1, 3, 1, null, 0, 1],
  ];
  for (const [tree, wanted] of parents.entries()) {
    assert.deepEqual(
      all.map((branches) => branches[tree].parent),
      wanted,
    );
    assert.deepEqual(
      trees[tree].children.toSorted(),
      upTo(6).filter((rank) => wanted[rank] === t.rank),
    );
  }
  if (t.rank === 1) assert.match(log.read(), /Trees \[0\] 5\/-1\/-1->1->2 \[1\] (0\/2|2\/0)\/5->1->3$/m);

  assert.doesNotMatch(log.read(), /Connected all trees/);
  assert.equal(await comm.allReduce(1), 6);
  assert.match(log.read(), /Connected all trees/);
  assert.match(log.read(), /AllReduce: 8 Bytes -> Algo Tree proto LL variant Tree time \d+\.\d us$/m);
});
