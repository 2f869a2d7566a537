// RCCL's own communicator tests, restated with the harness. docs/nccl.md maps each to its original.
import assert from 'node:assert/strict';
import { describe } from 'node:test';
import { groupSync, initAll, Stream } from 'tsccl';
import { fillPattern, logHasLineContainingBoth, test, verifyPattern } from 'tsccl/test';

const NO_CTAS = { NCCL_MIN_CTAS: undefined, NCCL_MAX_CTAS: undefined };
const triangle = (size) => (size * (size + 1)) / 2;

/** Long enough to put chunks on every channel. */
async function checkSum(comm, length = 300_001) {
  const data = fillPattern(new Float32Array(length), (i) => (comm.rank + 1) * (i % 97));
  await comm.allReduce(data);
  verifyPattern(data, (i) => triangle(comm.size) * (i % 97));
}

/** Four all-reduces, each on its own communicator and stream and reading the one before, with no waits between. */
async function chain(t) {
  const comm = await t.communicator();
  const links = [];
  for (let i = 0; i < 4; i++)
    links.push({ child: t.use(await comm.split({ color: 0, key: t.rank })), stream: new Stream() });
  for (const { child } of links)
    assert.deepEqual([child.rank, child.size, child.config], [t.rank, t.size, comm.config]);
  const buffers = Array.from({ length: 5 }, (_, i) => (i % 2 ? comm.alloc('float32', 65536) : new Float32Array(65536)));

  for (let round = 0; round < 20; round++) {
    for (const [i, buffer] of buffers.entries()) buffer.fill(i === 0 ? t.rank + 1 : 0);
    // One rank a round comes late, so that the others really have all four pending.
    const late = round % t.size === t.rank;
    if (late) await t.barrier();
    for (const [i, { child, stream }] of links.entries()) child.allReduce(buffers[i], { out: buffers[i + 1], stream });
    if (!late) await t.barrier();
    for (const { stream } of links) await stream.synchronize();
    verifyPattern(buffers[4], triangle(t.size) * t.size ** 3);
  }
  return comm;
}

/** Grouped all-reduce of every rank in one thread, destroyed one after another. Returns the ranks' view of it. */
async function sumInOneThread(t) {
  const log = t.captureLog();
  const comms = await initAll(8);
  const inputs = comms.map((comm) => comm.alloc('float32', 1024).fill(comm.rank + 1));
  const outputs = comms.map((comm) => comm.alloc('float32', 1024));
  const streams = comms.map(() => new Stream());
  groupSync(() => {
    for (const [i, comm] of comms.entries()) comm.allReduce(inputs[i], { out: outputs[i], stream: streams[i] });
  });
  for (const stream of streams) await stream.synchronize();
  for (const output of outputs) verifyPattern(output, triangle(8));
  const { connectedAlgorithms, peers } = comms[0];
  for (const comm of comms) await comm.destroy();
  return { connectedAlgorithms, transport: peers[1].transport, log: log.read() };
}

describe('RCCL', { concurrency: 2 }, () => {
  const pat = {
    NCCL_DEBUG: 'INFO',
    NCCL_DEBUG_SUBSYS: 'INIT',
    NCCL_PAT_ENABLE: '1',
    NCCL_PAT_LAZY_INIT: '1',
    NCCL_ALGO: 'PAT',
    NCCL_PROTO: 'SIMPLE',
    NCCL_CUMEM_ENABLE: '0',
  };

  test('PatLazyInit.DefersConnectionUntilFirstCollective', {
    nodes: 4,
    requires: { minRanks: 4, oneRankPerNode: true },
    env: pat,
  }, async (t) => {
    const log = t.captureLog();
    const comm = await t.communicator();
    assert.deepEqual(comm.connectedAlgorithms, []);
    assert.match(log.read(), /PAT lazy init enabled/);
    assert.doesNotMatch(log.read(), /Connected binomial trees|via NET/);
    verifyPattern(await comm.allGather(Uint8Array.of(t.rank)), (i) => i);
    assert.deepEqual(comm.connectedAlgorithms, ['PAT']);
    assert.match(log.read(), /via NET.*Connected binomial trees/s);

    t.setEnv({ NCCL_PAT_LAZY_INIT: '0' });
    const before = log.read().length;
    assert.deepEqual((await t.communicator()).connectedAlgorithms, ['PAT']);
    assert.match(log.read().slice(before), /via NET.*Connected binomial trees/s);
    assert.doesNotMatch(log.read().slice(before), /PAT lazy init enabled/);
  });

  test('TrafficClass.ConfiguredTrafficClass', { env: { NCCL_DEBUG: 'INFO' } }, async (t) => {
    const log = t.captureLog();
    const comm = await t.communicator({ trafficClass: 46, name: 'classy' });
    assert.equal(comm.config.trafficClass, 46);
    assert.match(log.read(), /^\S+:\d+:\d+ \[0\] NCCL INFO Comm config Traffic class set to 46$/m);
    assert.ok(logHasLineContainingBoth(log.read(), 'commName classy', '- Init COMPLETE'));
    await checkSum(comm);
  });

  test('CtaConfig.ConfigOverrideAppliesMinMaxCTAs', { env: NO_CTAS }, async (t) => {
    const comm = await t.communicator({ minCTAs: 2, maxCTAs: 4 });
    assert.deepEqual([comm.config.minCTAs, comm.config.maxCTAs], [2, 4]);
    assert.ok(comm.channels >= 2 && comm.channels <= 4);
    await checkSum(comm);
  });

  test('CtaConfig.EnvKnobsApplyMinMaxCTAs', { env: { NCCL_MIN_CTAS: '3', NCCL_MAX_CTAS: '0x5' } }, async (t) => {
    for (const config of [undefined, { minCTAs: 8, maxCTAs: 16 }]) {
      const comm = await t.communicator(config);
      assert.deepEqual([comm.config.minCTAs, comm.config.maxCTAs, comm.channels], [3, 5, 3]);
      await checkSum(comm);
    }
    t.setEnv({ NCCL_MIN_NCHANNELS: '9' });
    assert.equal((await t.communicator()).channels, 5);
  });

  test('CtaConfig.EnvKnobsIgnoreNonPositiveCTAs', {
    env: { NCCL_MIN_CTAS: '0', NCCL_MAX_CTAS: '-4', NCCL_DEBUG: 'INFO' },
  }, async (t) => {
    const log = t.captureLog();
    const comm = await t.communicator();
    assert.ok(comm.config.minCTAs > 0 && comm.config.maxCTAs > 0 && comm.channels >= 1);
    assert.match(log.read(), /NCCL_MIN_CTAS 0 is too low, leaving it set at 1/);
    assert.match(log.read(), /NCCL_MAX_CTAS -4 is too low/);
    await checkSum(comm);
  });

  test('CtaConfig.DefaultConfigDoesNotClampChannels', { env: NO_CTAS }, async (t) => {
    const comm = await t.communicator();
    assert.ok(comm.channels >= 1 && comm.channels <= comm.config.maxCTAs);
    assert.equal(comm.topology.rings.length, comm.channels);
    await checkSum(comm);
  });

  const profiled = { NCCL_DEBUG: 'INFO', RCCL_LATENCY_PROFILER: '1' };

  test('DestroySubsys.DefaultSubsys_ExcludesDestroyNoise', {
    env: { ...profiled, NCCL_DEBUG_SUBSYS: undefined },
  }, async (t) => {
    const log = t.captureLog();
    await checkSum(await t.communicator());
    await t.cleanup();
    assert.ok(logHasLineContainingBoth(log.read(), 'comm ', '- Init COMPLETE'));
    assert.ok(logHasLineContainingBoth(log.read(), 'COLLTRACE', '- Init COMPLETE'));
    assert.ok(!logHasLineContainingBoth(log.read(), 'comm ', '- Destroy COMPLETE'));
    assert.doesNotMatch(log.read(), /- Destroy START/);
  });

  test('DestroySubsys.DestroySubsys_IncludesDestroyNoise', {
    env: { ...profiled, NCCL_DEBUG_SUBSYS: 'DESTROY' },
  }, async (t) => {
    const log = t.captureLog();
    await checkSum(await t.communicator());
    await t.cleanup();
    assert.ok(logHasLineContainingBoth(log.read(), 'comm ', '- Destroy COMPLETE'));
    assert.match(log.read(), new RegExp(`COLLTRACE: commHash \\d+ rank ${t.rank} - Destroy START`));
    assert.doesNotMatch(log.read(), /Init/);
  });

  for (const implicit of ['1', '0']) {
    const options = { ranks: [2, 4], requires: { maxNodes: 1 }, env: { NCCL_LAUNCH_ORDER_IMPLICIT: implicit } };
    test(`ImplicitLaunchOrder.MultiCommunicatorChain, implicit order ${implicit}`, options, async (t) => {
      assert.equal((await chain(t)).config.launchOrderImplicit, implicit === '1');
    });
  }

  test('ImplicitLaunchOrder holds a collective on disjoint buffers behind one whose peer is late', {
    ranks: 3,
  }, async (t) => {
    for (const launchOrderImplicit of [true, false]) {
      const all = await t.communicator({ launchOrderImplicit });
      const pair = t.use(await all.split({ color: t.rank < 2 ? 0 : null }));
      const [first, second] = [new Int32Array(100).fill(1), new Int32Array(100).fill(10)];
      if (!pair) {
        await t.barrier();
        await all.allReduce(first);
      } else {
        const ended = [];
        const calls = [all.allReduce(first), pair.allReduce(second)].map((call, i) => call.then(() => ended.push(i)));
        // Messages are not held back, and these follow the pair's collective if nothing holds that.
        for (let trip = 0; trip < 3; trip++)
          await Promise.all([pair.sendValue(trip, 1 - t.rank), pair.recvValue(1 - t.rank)]);
        if (launchOrderImplicit) verifyPattern(second, 10);
        else await calls[1];
        await t.barrier();
        await Promise.all(calls);
        assert.deepEqual(ended, launchOrderImplicit ? [0, 1] : [1, 0]);
        verifyPattern(second, 20);
      }
      verifyPattern(first, 3);
    }
  });

  const tuning = { NCCL_DEBUG: 'INFO', NCCL_DEBUG_SUBSYS: 'INIT,TUNING' };

  test('DdaIpc.CommInitDoesNotCrashWithoutP2p', { ranks: 1, env: tuning }, async (t) => {
    for (const [disabled, transport] of [
      ['0', 'P2P'],
      ['1', 'SHM'],
    ]) {
      t.setEnv({ NCCL_P2P_DISABLE: disabled });
      const run = await sumInOneThread(t);
      assert.deepEqual([run.transport, run.connectedAlgorithms], [transport, ['DDA']]);
      assert.match(run.log, /AllReduce: 4096 Bytes -> Algo DDA proto Simple/);
      assert.deepEqual(new Set(run.log.match(/(?<=via )\w+/g)), new Set([transport]));
    }
  });

  test('DdaIpc.AllReduceWorksWithDdaDisabled', { ranks: 1, env: { ...tuning, RCCL_DDA_ENABLE: '0' } }, async (t) => {
    const run = await sumInOneThread(t);
    assert.deepEqual(run.connectedAlgorithms, ['Ring']);
    assert.match(run.log, /AllReduce: 4096 Bytes -> Algo Ring proto Simple/);
    assert.doesNotMatch(run.log, /Algo DDA/);
  });
});
