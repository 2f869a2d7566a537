// RCCL's own communicator tests, on device memory, with the ranks sharing a device.
import assert from 'node:assert/strict';
import { describe } from 'node:test';
import { groupSync, initAll } from 'tsccl';
import { Device } from 'tsccl/gpu';
import { logHasLineContainingBoth, test, verifyPattern } from 'tsccl/test';
import { openGpu } from '../dist/gpu/gpu.js';
import { filled, skip } from './support/gpu.js';
import { delay } from './support/kit.js';

const requires = { devices: 1 };
const TUNING = { NCCL_DEBUG: 'INFO', NCCL_DEBUG_SUBSYS: 'INIT,TUNING,ENV' };
const triangle = (size) => (size * (size + 1)) / 2;

async function checkSum(comm, length = 300_001) {
  const data = await filled(length, comm.rank + 1);
  verifyPattern(await (await comm.allReduce(data)).read(), triangle(comm.size));
}

/** The blocks of the launches for a short and a long all-reduce. */
async function blocksUsed(t, config) {
  const log = t.captureLog();
  const comm = await t.communicator({ device: 0, ...config });
  for (const length of [4, 4_000_000]) await checkSum(comm, length);
  return [...log.read().matchAll(/AllReduce on the device: .*blocks (\d+)/g)].map((match) => Number(match[1]));
}

/** A grouped all-reduce of 8 ranks in one thread, each with a stream, destroyed one after another. */
async function sumInOneThread(t, config) {
  const log = t.captureLog();
  const comms = await initAll(new Array(8).fill(0), config);
  const device = new Device(0);
  const inputs = await Promise.all(comms.map((comm) => filled(1024, comm.rank + 1)));
  const outputs = comms.map(() => device.alloc('float32', 1024));
  const streams = comms.map(() => device.createStream());
  groupSync(() => comms.map((comm, i) => comm.allReduce(inputs[i], { out: outputs[i], stream: streams[i] })));
  for (const stream of streams) await stream.synchronize();
  for (const output of outputs) verifyPattern(await output.read(), triangle(8));
  for (const comm of comms) await comm.destroy();
  const text = log.read();
  return { text, launches: text.match(/(?<=AllReduce on the device: ).*/g) };
}

describe('RCCL on a device', { skip }, () => {
  const perNode = { NCCL_PAT_ENABLE: '1', NCCL_PAT_LAZY_INIT: '1', NCCL_ALGO: 'PAT', NCCL_PROTO: 'SIMPLE' };
  test('PatLazyInit.DefersConnectionUntilFirstCollective', {
    requires,
    ranks: 4,
    nodes: 4,
    env: { ...TUNING, ...perNode },
  }, async (t) => {
    const log = t.captureLog();
    const comm = await t.communicator({ device: 0 });
    assert.match(log.read(), /PAT lazy init enabled/);
    assert.doesNotMatch(log.read(), /Connected binomial trees/);
    const all = await comm.allGather(await filled(1, t.rank, 'uint8'));
    assert.deepEqual([...(await all.read())], [0, 1, 2, 3]);
    assert.ok(comm.connectedAlgorithms.includes('PAT'));
    assert.match(log.read(), /several nodes, skipping DDA IPC.*Connected binomial trees/s);
  });

  for (const algorithm of ['Tree', 'Ring', undefined]) {
    test(`${algorithm ?? 'the tuned algorithm'} between nodes, in pieces`, {
      requires,
      ranks: 4,
      nodes: 2,
    }, async (t) => {
      const comm = await t.communicator({ device: 0, algorithm });
      const data = new Device(0).alloc('int32', 5_000_003);
      data.write(new Int32Array(data.length).map((_, i) => i + t.rank));
      comm.allReduce(data, { stream: new Device(0).stream });
      verifyPattern(await data.read(), (i) => 4 * i + 6);
    });
  }

  test('TrafficClass.ConfiguredTrafficClass', { requires, env: TUNING }, async (t) => {
    const log = t.captureLog();
    const comm = await t.communicator({ device: 0, trafficClass: 46 });
    assert.equal(comm.config.trafficClass, 46);
    assert.match(log.read(), /Traffic class set to 46/);
    assert.match(log.read(), /device 0 \(.*\): P2P\/IPC/);
    await checkSum(comm);
  });

  test('processes that share a device stage short collectives, and run long ones over IPC', {
    requires,
    env: TUNING,
  }, async (t) => {
    const log = t.captureLog();
    const comm = await t.communicator({ device: 0 });
    for (const length of [262_144, 262_145]) await checkSum(comm, length);
    assert.deepEqual(log.read().match(/(?<=on the device: )\w+/g), ['staged', 'gated']);
  });

  test('CtaConfig.ConfigOverrideAppliesMinMaxCTAs', { requires, env: TUNING }, async (t) => {
    assert.deepEqual(await blocksUsed(t, { minCTAs: 2, maxCTAs: 4 }), [2, 4]);
  });

  test('CtaConfig.EnvKnobsApplyMinMaxCTAs', {
    requires,
    env: { ...TUNING, NCCL_MIN_CTAS: '3', NCCL_MAX_CTAS: '5' },
  }, async (t) => {
    assert.deepEqual(await blocksUsed(t, { minCTAs: 8, maxCTAs: 16 }), [3, 5]);
  });

  for (const [name, env] of [
    ['EnvKnobsIgnoreNonPositiveCTAs', { NCCL_MIN_CTAS: '0', NCCL_MAX_CTAS: '-4' }],
    ['DefaultConfigDoesNotClampChannels', {}],
  ]) {
    test(`CtaConfig.${name}`, { requires, env: { ...TUNING, ...env } }, async (t) => {
      const [fewest, most] = await blocksUsed(t, { algorithm: 'DDA' });
      assert.ok(fewest === 1 && most > 5, `${fewest} and ${most} blocks`);
    });
  }

  test('minCTAs and maxCTAs bound each rank of a fused launch', { requires, ranks: 1, env: TUNING }, async (t) => {
    const log = t.captureLog();
    const comms = await initAll([0, 0], { minCTAs: 2, maxCTAs: 3 });
    for (const length of [4, 4_000_000]) await Promise.all(comms.map((comm) => checkSum(comm, length)));
    assert.deepEqual(log.read().match(/fused launch, blocks \d+/g), [
      'fused launch, blocks 4',
      'fused launch, blocks 6',
    ]);
    for (const comm of comms) await comm.destroy();
  });

  for (const subsystems of [undefined, 'DESTROY']) {
    const env = {
      NCCL_DEBUG: 'INFO',
      RCCL_LATENCY_PROFILER: '1',
      NCCL_DEBUG_SUBSYS: subsystems && `${subsystems},COLL`,
    };
    test(`DestroySubsys, with ${subsystems ?? 'the default subsystems'}`, { requires, env }, async (t) => {
      const log = t.captureLog();
      await checkSum(await t.communicator({ device: 0 }));
      await t.cleanup();
      assert.equal(logHasLineContainingBoth(log.read(), 'comm ', '- Destroy COMPLETE'), subsystems !== undefined);
      assert.equal(log.read().includes('- Destroy START'), subsystems !== undefined);
      assert.equal(
        /op_name AllReduce, data_type float32, count 300001/.test(log.read()),
        t.rank === 0 && subsystems !== undefined,
      );
    });
  }

  for (const implicit of ['1', '0']) {
    const options = { requires, ranks: [2, 4], env: { NCCL_LAUNCH_ORDER_IMPLICIT: implicit } };
    test(`ImplicitLaunchOrder.MultiCommunicatorChain, implicit order ${implicit}`, options, async (t) => {
      const device = new Device(0);
      const comm = await t.communicator({ device, algorithm: 'DDA' });
      const links = [];
      for (let i = 0; i < 4; i++)
        links.push({ child: t.use(await comm.split({ color: 0 })), stream: t.use(device.createStream()) });
      const buffers = Array.from({ length: 5 }, () => device.alloc('float32', 65536));
      for (let round = 0; round < 20; round++) {
        await Promise.all(buffers.map((buffer, i) => buffer.fill(i === 0 ? t.rank + 1 : 0)));
        for (const [i, { child, stream }] of links.entries())
          child.allReduce(buffers[i], { out: buffers[i + 1], stream });
        for (const { stream } of links) await stream.synchronize();
        verifyPattern(await buffers[4].read(), triangle(t.size) * t.size ** 3);
      }
    });
  }

  test('ImplicitLaunchOrder holds a collective on other arrays behind one whose peer is late', {
    requires,
  }, async (t) => {
    for (const launchOrderImplicit of [true, false]) {
      const both = await t.communicator({ device: 0, launchOrderImplicit });
      const alone = t.use(await both.split({ color: t.rank }));
      const arrays = [await filled(8, 1), await filled(8, 1)];
      if (t.rank === 1) await t.barrier();
      const ended = [];
      const calls = [both, alone].map((comm, i) =>
        comm.allReduce(arrays[i], { stream: t.use(new Device(0).createStream()) }).then(() => ended.push(i)),
      );
      if (t.rank === 0) {
        await (launchOrderImplicit ? delay(100) : calls[1]);
        assert.deepEqual(ended, launchOrderImplicit ? [] : [1]);
        await t.barrier();
      }
      await Promise.all(calls);
    }
  });

  const alone = { requires, ranks: 1, env: TUNING };
  test('DdaIpc: DDA is taken, as one kernel', alone, async (t) => {
    const { text, launches } = await sumInOneThread(t);
    assert.match(text, /AllReduce: 4096 Bytes -> Algo DDA/);
    assert.match(launches.join('\n'), /^fused launch, blocks \d+, ranks 8$/);
  });

  test('DdaIpc.AllReduceWorksWithDdaDisabled', { ...alone, env: { ...TUNING, RCCL_DDA_ENABLE: '0' } }, async (t) => {
    const { text, launches } = await sumInOneThread(t);
    assert.match(text, /AllReduce: 4096 Bytes -> Algo Ring proto LL/);
    assert.doesNotMatch(text, /AllReduce.*Algo DDA/);
    assert.match(launches.join('\n'), /^linked launch, blocks \d+, operations 8$/);
  });

  test('DdaIpc.CommInitDoesNotCrashWithoutP2p', { ...alone, env: { ...TUNING, NCCL_P2P_DISABLE: '1' } }, async (t) => {
    const { text, launches } = await sumInOneThread(t);
    assert.match(text, /P2P is disabled, skipping DDA IPC$/m);
    assert.deepEqual(launches, new Array(8).fill('staged through host memory'));
  });

  test('DdaIpc: every rank stages when the driver refuses one of them access', {
    requires,
    ranks: 3,
    env: TUNING,
  }, async (t) => {
    const { driver } = openGpu(0, 'index');
    const { importMemory } = driver;
    // The driver itself refuses a handle that names nothing.
    if (t.rank === 1)
      driver.importMemory = (address, _, flags) => importMemory(address, { bytes: new Uint8Array(64) }, flags);
    const log = t.captureLog();
    await checkSum(await t.communicator({ device: 0 }));
    driver.importMemory = importMemory;
    assert.match(log.read(), /Peer access was refused .*, skipping DDA IPC$/m);
    assert.deepEqual(log.read().match(/(?<=on the device: ).*/g), ['staged through host memory']);
  });
});
