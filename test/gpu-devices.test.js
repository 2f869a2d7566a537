// Devices, arrays and streams, and the order of operations on them.
import assert from 'node:assert/strict';
import { decode, group, groupSync, init, initAll, Stream } from 'tsccl';
import { Device } from 'tsccl/gpu';
import { foreignLibrary } from './fixtures/gpu/foreign.js';
import { deviceRanks, filled, test } from './support/gpu.js';
import { assertFilled, assertPending, failure, MiB } from './support/kit.js';
import { assertSame, DTYPES, fromValues, randomArray } from './support/oracle.js';
import { duplicate, each, localRanks, owned, runScript } from './support/ranks.js';

const ROUTES = { links: {}, staging: { env: { NCCL_P2P_DISABLE: '1' } } };

test('arrays of every type start as zeros, and hold what is written and filled', async () => {
  const device = new Device(0);
  for (const dtype of DTYPES) {
    const array = device.alloc(dtype, 70_001);
    assertSame(dtype, await array.read(), fromValues(dtype, new Array(70_001).fill(0)));
    const values = randomArray(dtype, 70_001, 5);
    array.write(values);
    array.subarray(1, -1).fill(3);
    assertSame(dtype, await array.read(), values.fill(fromValues(dtype, [3])[0], 1, -1));
    const twin = device.alloc(dtype, 70_001);
    await twin.write(array);
    assertSame(dtype, await twin.read(), values);
    array[Symbol.dispose]();
    await failure(array.subarray(1).read(), 'InvalidUsage', /has been disposed/);
  }
  const halves = device.alloc('float16', 2);
  await halves.write([0.5, -2]);
  assert.deepEqual([...decode(await halves.read(), 'float16')], [0.5, -2]);
});

test('bad arguments are refused by name', async (t) => {
  const device = new Device(0);
  const array = device.alloc('int32', 4);
  const [comm] = await deviceRanks(t, 1);
  const [hostOnly] = await localRanks(t, 1);
  const cases = [
    [() => new Device(Device.count()), /`index` must be the index of a device/],
    [() => init({ device: Device.count() }), /`device` must be the index of a device/],
    [() => device.alloc('int32', -1), /`length`/],
    [() => device.wrap(4096n, 'int32', 1), /`pointer` must be in the memory of device 0/],
    [() => device.wrap(array.pointer + 1n, 'int32', 1), /`pointer` must be a multiple of 4/],
    [() => device.wrap(array.pointer, 'int32', 2 ** 40), /`length` must be no more than/],
    [() => device.wrapStream(1), /`handle`/],
    [() => array.write([1, 2]), /`values` must be .* of 4 elements/],
    [() => array.subarray(1).write(array.subarray(0, 3)), /does not overlap/],
    [() => array.fill(0.5), /`value` must be whole numbers/],
    [() => array.read({ stream: new Stream() }), /`stream` must be a stream of device 0/],
    [() => comm.allReduce(array, { out: new Int32Array(4) }), /`out` must be a DeviceArray/],
    [() => comm.allReduce(array, { out: device.alloc('uint32', 4) }), /`out` must be a DeviceArray<int32>/],
    [() => comm.allReduce(array.subarray(1), { out: array.subarray(0, 3) }), /overlaps/],
    [() => comm.allReduce(1, { stream: device.stream }), /Numbers and values/],
    [() => hostOnly.allReduce(array), /needs a communicator with a `device`/],
  ];
  for (const [action, message] of cases) await failure(action, 'InvalidArgument', message);
  const registration = comm.register(array);
  assert.equal(await comm.allReduce(array), array);
  registration[Symbol.dispose]();
});

test('running out of memory is a DeviceError, and disposing gives memory back', async () => {
  const device = new Device(0);
  await failure(() => device.alloc('float64', 2 ** 40), 'DeviceError', /Cannot allocate .* Dispose of arrays/);
  // More in all than any device has.
  for (let round = 0; round < 300; round++) device.alloc('uint8', 1024 * MiB)[Symbol.dispose]();
  assertFilled(await (await filled(10, 7)).read(), 7);
});

for (const [route, setup] of Object.entries(ROUTES)) {
  test(`by ${route}, calls return at once and keep their place among another library's kernels`, async (t) => {
    const device = new Device(0);
    const other = foreignLibrary();
    const comms = await deviceRanks(t, 2, setup);
    const arrays = comms.map(() => device.wrap(other.allocate(40_000), 'float32', 10_000));
    const streams = comms.map(() => device.wrapStream(other.createStream()));
    for (const together of [(calls) => calls(), group]) {
      await each(comms, (_, rank) => arrays[rank].fill(rank + 1));
      for (const [rank, { handle }] of streams.entries()) other.scale(handle, arrays[rank], 10, 4e8 * (rank + 1));
      const calls = [];
      together(() => calls.push(...comms.map((comm, rank) => comm.allReduce(arrays[rank], { stream: streams[rank] }))));
      for (const [rank, { handle }] of streams.entries()) other.scale(handle, arrays[rank], rank + 2, 0);
      await assertPending(...calls);
      for (const [rank, stream] of streams.entries())
        assertFilled(await arrays[rank].read({ stream }), 30 * (rank + 2));
    }

    await each(comms, (_, rank) => arrays[rank].fill(1));
    other.scale(0, arrays[0], 5);
    groupSync(() => comms.map((comm, rank) => comm.allReduce(arrays[rank])));
    assertFilled(await arrays[1].read(), 6);
  });

  test(`by ${route}, host and device calls share a communicator, in and out of groups`, async (t) => {
    const comms = await deviceRanks(t, 2, setup);
    const arrays = await each(comms, (_, rank) => filled(100, rank + 1));
    const calls = (rank) => [comms[rank].allReduce(1), comms[rank].allReduce(arrays[rank]), comms[rank].allReduce(5n)];
    let grouped;
    const ended = group(() => {
      grouped = calls(0);
    });
    await failure(arrays[0].read(), 'InvalidUsage', /Cannot read this array yet/);
    assert.deepEqual(await Promise.all(calls(1)), [2, arrays[1], 10n]);
    await ended;
    assert.deepEqual(await Promise.all(grouped), [2, arrays[0], 10n]);
    assertFilled(await arrays[0].read(), 3);
    const [child] = await duplicate(t, comms, { device: null });
    assert.deepEqual([comms[0].config.device, child.config.device, child.peers[1].device], [0, undefined, null]);
  });

  test(`by ${route}, a group's sends and receives pair up, and one that overlaps is refused`, async (t) => {
    const comms = await deviceRanks(t, 3, setup);
    const [ins, outs] = [await each(comms, (_, rank) => filled(MiB, rank)), await each(comms, () => filled(MiB, 9))];
    await each(comms, (comm, rank) =>
      Promise.all([comm.recv(outs[rank], (rank + 2) % 3), comm.send(ins[rank], (rank + 1) % 3)]),
    );
    for (const [rank, out] of outs.entries()) assertFilled(await out.read(), (rank + 2) % 3);
    await failure(
      group(() => [comms[0].send(ins[0], 1), comms[0].recv(ins[0], 1)]),
      'InvalidUsage',
      /overlaps/,
    );
    assert.deepEqual(await each(comms, (comm) => comm.allReduce(1)), [3, 3, 3]);
  });
}

test("events order two streams, and synchronize waits for another library's kernel", async () => {
  const device = new Device(0);
  const other = foreignLibrary();
  const [first, second] = [device.createStream(), device.createStream()];
  const array = await filled(1000, 1);
  other.scale(first.handle, array, 3, 4e8);
  const event = first.record();
  second.wait(event);
  const read = array.read({ stream: second });
  await assertPending(read, event.synchronize(), first.synchronize(), device.synchronize());
  assertFilled(await read, 3);
  first[Symbol.dispose]();
  await failure(first.synchronize(), 'InvalidUsage', /`stream` has been disposed/);
});

test('a script that closes nothing delivers its work and exits', async () => {
  const { status, stdout, stderr } = await runScript(
    async (url) => {
      const { Device } = await import(url);
      const comms = await initAll([0, 0]);
      const arrays = comms.map(() => new Device(0).alloc('int32', 4));
      for (const array of arrays) array.fill(21);
      for (const comm of comms) comm.allReduce(arrays[comm.rank]);
      arrays[0].read().then(([sum]) => console.log(sum));
    },
    { args: [new URL('../dist/gpu/index.js', import.meta.url).href] },
  );
  assert.deepEqual([status, stdout, stderr], [0, '42\n', '']);
});

test("'local' and a Device choose the device", async (t) => {
  const comms = owned(t, [...(await initAll(2, { device: 'local' })), await init({ device: new Device(0) })]);
  assert.deepEqual(
    comms[0].peers.map(({ device }) => device),
    [0, 1 % Device.count()],
  );
  assert.equal(comms[2].peers[0].device, 0);
});
