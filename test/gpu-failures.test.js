// No kernel or stream waits for ever, and the device is usable afterwards.
import assert from 'node:assert/strict';
import { group, groupSync } from 'tsccl';
import { Device } from 'tsccl/gpu';
import { openGpu } from '../dist/gpu/gpu.js';
import { assertUsable, lastRankEnds } from './fixtures/gpu/faults.js';
import { deviceRanks, filled, onDeviceRanks, test } from './support/gpu.js';
import { assertFilled, assertPending, failure, MiB } from './support/kit.js';
import { duplicate, each, runScript, setEnv, withPeers } from './support/ranks.js';

const STAGED = { env: { NCCL_P2P_DISABLE: '1' } };

function ownStream(t) {
  const stream = new Device(0).createStream();
  t.after(() => stream[Symbol.dispose]());
  return { stream };
}

for (const [route, setup] of Object.entries({ links: {}, staging: STAGED })) {
  test(`by ${route}, ranks that disagree get Mismatch`, async (t) => {
    const [small, large, ints] = [await filled(8, 1), await filled(MiB, 1), await filled(8, 1, 'int32')];
    const others = [
      (comm, on) => comm.allReduce(large, on),
      (comm, on) => comm.allReduce(ints, on),
      (comm, on) => comm.allReduce(small, { op: 'max', ...on }),
      (comm, on) => comm.broadcast(small, on),
      (comm) => comm.barrier(),
    ];
    const streams = [ownStream(t), ownStream(t), ownStream(t)];
    for (const other of others) {
      for (const on of [[{}, {}, {}], streams]) {
        const comms = await deviceRanks(t, 3, setup);
        const arrays = [await filled(8, 1), await filled(8, 1)];
        const calls = comms.map((comm, rank) =>
          rank === 2 ? other(comm, on[rank]) : comm.allReduce(arrays[rank], on[rank]),
        );
        await each(calls, (call) => failure(call, 'Mismatch', /ranks 0-1: allReduce\(8 × float32, sum/, [2]));
        for (const comm of comms) comm.abort();
      }
    }
    const [sender, receiver] = await deviceRanks(t, 2, setup);
    const exchange = () => [sender.send(large, 1), receiver.recv(small, 0)];
    await failure(group(exchange), 'Mismatch', /Rank 0 sent 1048576 × float32, but rank 1 receives 8 × float32/);
  });

  test(`by ${route}, abort, a signal and a timeout end an operation that is waiting`, async (t) => {
    const data = await filled(MiB, 1);
    const out = await filled(MiB, 0);
    const controller = new AbortController();
    const ways = [
      [{}, (comms) => comms[0].abort('enough'), 'Aborted', /enough/],
      [{}, (comms) => comms[1].abort('enough'), 'RemoteError', /Rank 1 failed/],
      [{}, (comms) => comms[1].destroy(), 'RemoteError', /Rank 1 closed/],
      [{ signal: controller.signal }, () => controller.abort(), 'Aborted', /by its signal/],
      [{ timeout: 400 }, () => {}, 'Timeout', /rank 1 has not entered/],
    ];
    for (const [options, end, code, message] of ways) {
      const comms = await deviceRanks(t, 2, setup);
      const { stream } = ownStream(t);
      const call = comms[0].allReduce(data, { out, stream, ...options });
      await assertPending(call);
      await end(comms);
      await failure(call, code, message);
      await failure(stream.synchronize(), code, message);
      assertFilled(await data.read({ stream }), 1);
    }
    await assertUsable();
  });

  test(`by ${route}, calls that can never finish in one thread are refused`, async (t) => {
    const arrays = [await filled(8, 1), await filled(8, 1)];
    const [alone] = await deviceRanks(t, 2, setup);
    await failure(() => alone.allReduceSync(arrays[0]), 'InvalidUsage', /can never finish/);

    const on = ownStream(t);
    const calls = (await deviceRanks(t, 2, setup)).map((comm, rank) => comm.allReduce(arrays[rank], on));
    await failure(calls[1], 'InvalidUsage', /in the same stream as another rank/);
    await failure(calls[0], 'RemoteError');

    const [eager] = await deviceRanks(t, 2, setup);
    const { stream } = ownStream(t);
    for (let call = 0; call < 600; call++) eager.allReduce(arrays[0], { stream });
    await failure(stream.synchronize(), 'InvalidUsage', /The stream of rank 0 is full/);
  });

  test(`by ${route}, a receive from any rank can time out or be cancelled, and breaks nothing`, async (t) => {
    const comms = await deviceRanks(t, 2, setup);
    const [data, out] = [await filled(8, 4), await filled(8, 0)];
    await failure(comms[0].recvAny(out, { timeout: 50 }), 'Timeout');
    const [sender] = await Promise.all([comms[0].recvAny(out), comms[1].send(data, 0)]);
    assert.deepEqual([sender, (await out.read())[7]], [1, 4]);
    await Promise.all([failure(comms[0].recvAny(out), 'Aborted', /destroy/), comms[0].destroy()]);
  });
}

test('a kernel sees its deadline while its thread is blocked in the driver', async (t) => {
  const [comm] = await deviceRanks(t, 2);
  const { stream } = ownStream(t);
  const call = comm.allReduce(await filled(8, 1), { stream, timeout: 200 });
  openGpu(0, 'index').use((driver) => driver.finishStream(stream.handle));
  await failure(call, 'Timeout', /rank 1 has not entered/, [1]);
});

test('an operation that reads the output of one that fails, fails too', async (t) => {
  const first = await deviceRanks(t, 2);
  const second = await duplicate(t, first);
  const data = await filled(8, 1);
  const calls = [first[0].allReduce(data, ownStream(t)), second[0].allReduce(data, ownStream(t))];
  first[1].abort();
  await failure(calls[0], 'RemoteError');
  await failure(calls[1], 'Aborted', /reads the output of an operation that failed/);
});

test('a refused call uses up its turn', async (t) => {
  const comms = await deviceRanks(t, 2);
  const arrays = await each(comms, () => filled(8, 1));
  await each(comms, (comm, rank) => failure(comm.allReduce(arrays[rank], { op: 'xor' }), 'InvalidArgument'));
  groupSync(() => comms.map((comm, rank) => comm.allReduce(arrays[rank])));
  await failure(comms[1].allReduce(arrays[1], { op: 'xor' }), 'InvalidArgument');
  await failure(comms[0].allReduce(arrays[0]), 'Mismatch', /a call that was refused/);
});

for (const [name, job, how] of [
  ['a process that is killed', {}, 'kill'],
  ['a process that aborts', {}, 'abort'],
  ['a process that is killed, when staged', STAGED, 'kill'],
  ['a thread that exits', { mode: 'thread' }, 'exit'],
]) {
  test(`the others outlive ${name}`, async (t) => {
    setEnv(t, job.env ?? {});
    const args = [new URL('fixtures/gpu/faults.js', import.meta.url).href, how];
    const body = async (world, url, how) => (await import(url)).lastRankEnds(world, how);
    const { comm, peers } = await withPeers(t, { size: 3, mode: job.mode, args }, body);
    await lastRankEnds(comm, how);
    assert.equal(await peers[1].exited, 0);
  });
}

for (const mode of ['process', 'thread']) {
  test(`destroy cancels the receives that have no send, a ${mode} each`, () =>
    onDeviceRanks({ ranks: 2, mode }, 'faults', 'leaveReceives'));
  test(`ranks that disagree get Mismatch, a ${mode} each`, () =>
    onDeviceRanks({ ranks: 2, mode }, 'faults', 'disagree'));
  test(`freeing never waits for a kernel that is waiting, a ${mode} each`, () =>
    onDeviceRanks({ ranks: 2, mode }, 'faults', 'tidyMeanwhile'));
}

test('a process exits after its workers have used the device', async () => {
  const { status, stderr } = await runScript(
    async (launched, faults) => {
      for (let round = 0; round < 2; round++)
        await launch(launched, { ranks: 2, mode: 'thread', args: [faults, 'disagree'] });
    },
    { args: ['launched', 'faults'].map((name) => new URL(`fixtures/gpu/${name}.js`, import.meta.url).pathname) },
  );
  assert.deepEqual([status, stderr], [0, '']);
});
