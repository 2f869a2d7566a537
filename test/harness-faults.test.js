import assert from 'node:assert/strict';
import { describe } from 'node:test';
import { test } from 'tsccl/test';
import { stateOf, until } from './support/processes.js';

describe('faults', { concurrency: 2 }, () => {
  test('the survivors of a kill go on, in the harness too', { ranks: 3, faults: true }, async (t) => {
    const comm = await t.communicator();
    await assert.rejects(t.kill(3), { code: 'InvalidArgument', message: /`rank`/ });
    await assert.rejects(t.disconnect(1), { code: 'InvalidUsage', message: /node of its own/ });
    await t.barrier();
    if (t.rank === 0) await comm.recvValue(2);
    if (t.rank === 2) await t.kill(0);
    await assert.rejects(comm.allReduce(1), { code: 'RemoteError', ranks: [0] });
    assert.deepEqual(t.use(await comm.shrink()).parentRanks, [1, 2]);
    await t.assertAll(await t.allRanks(true));
    assert.deepEqual(await t.allGather(t.rank), [undefined, 1, 2]);
    assert.deepEqual(await (await t.communicator()).allGatherValue(t.rank), [1, 2]);
  });

  test('a rank is delayed, stopped, resumed, and left stopped', { ranks: 2, faults: true }, async (t) => {
    const comm = await t.communicator();
    const [, pid] = await t.allGather(process.pid);
    const start = performance.now();
    if (t.rank === 1) await t.delay(1, 200);
    if (t.rank === 1) assert.ok(performance.now() - start > 190);
    assert.equal(await comm.allReduce(1), 2);

    if (t.rank === 1) await t.stop(1);
    assert.deepEqual(await t.allGather(t.rank), [0, t.rank === 1 ? 1 : undefined]);
    if (t.rank === 0) await until(() => stateOf(pid) === 'T').then(() => t.resume(1));
    assert.deepEqual(await t.allGather(t.rank), [0, 1]);

    if (t.rank === 1) await t.stop(1);
    await assert.rejects(comm.barrier({ timeout: 100 }), { code: 'Timeout', ranks: [1] });
  });

  test('a disconnected rank is blamed, and finds itself alone', { ranks: 4, nodes: 4, faults: true }, async (t) => {
    const comm = await t.communicator();
    await comm.allReduce(1);
    await t.barrier();
    if (t.rank === 0) await t.disconnect(1);
    await t.barrier();
    await assert.rejects(comm.allReduce(1), { code: 'RemoteError', ...(t.rank !== 1 && { ranks: [1] }) });
    assert.deepEqual(t.use(await comm.shrink()).parentRanks, t.rank === 1 ? [1] : [0, 2, 3]);
  });

  test('need their option', { ranks: 1 }, async (t) => {
    await assert.rejects(t.kill(0), { code: 'InvalidUsage', message: /`faults: true`/ });
  });
});
