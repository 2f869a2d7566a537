import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { group, groupSync, Stream } from 'tsccl';
import { assertFilled, failure, floats } from './support/kit.js';
import { each, localRanks } from './support/ranks.js';

function detached() {
  const array = floats(4);
  structuredClone(array.buffer, { transfer: [array.buffer] });
  return array;
}

const data = floats(4, 1);
const wide = floats(12, 1);
const resizable = new Float32Array(new ArrayBuffer(16, { maxByteLength: 32 }));
const growable = new Float32Array(new SharedArrayBuffer(16, { maxByteLength: 32 }));

const NOT_ARRAYS = [undefined, 'text', {}, new ArrayBuffer(16), new DataView(new ArrayBuffer(16))];
const UNUSABLE_ARRAYS = [detached(), resizable, growable];
const NOT_RANKS = [-1, 2, 0.5, Number.NaN, '1', 1n, null];

/** The arguments of a good call to each operation among two ranks, before its options. */
const OPERATIONS = {
  allReduce: [data],
  reduce: [data],
  scan: [data],
  broadcast: [data],
  allGather: [data],
  gather: [data],
  reduceScatter: [data],
  scatter: [data],
  allToAll: [data],
  barrier: [],
  send: [data, 1],
  recv: [data, 1],
  recvAny: [data],
  broadcastValue: [1],
  allGatherValue: [1],
  gatherValue: [1],
  sendValue: [1, 1],
  recvValue: [1],
  recvValueAny: [],
};
const ALL = Object.keys(OPERATIONS);
const REDUCTIONS = ['allReduce', 'reduce', 'scan', 'reduceScatter'];
const WITH_OUT = [...REDUCTIONS, 'broadcast', 'allGather', 'gather', 'scatter', 'allToAll'];
const ON_ARRAYS = [...WITH_OUT, 'send', 'recv', 'recvAny'];
const ROOTED = ['reduce', 'broadcast', 'gather', 'scatter', 'broadcastValue', 'gatherValue'];

const isCollective = (name) => !/^(send|recv)/.test(name);

/**
 * Makes each call, a list of the operation, the name that the error must show and the arguments, in both forms on
 * rank 0. Nothing may change, and nothing may have been sent.
 */
async function assertRefused(t, calls) {
  const comms = await localRanks(t, 2);
  for (const [operation, name, ...args] of calls) {
    for (const method of [operation, `${operation}Sync`]) {
      // The promise form rejects; it never throws.
      const call = method === operation ? comms[0][method](...args) : () => comms[0][method](...args);
      const error = await failure(call, 'InvalidArgument').catch((cause) =>
        assert.fail(`${method}, ${name}: ${cause}`),
      );
      assert.ok(error.message.includes(`\`${name}\``), `${method}: "${error.message}" does not name ${name}`);
      assert.deepEqual(error.ranks, []);
      if (isCollective(operation)) await failure(comms[1].barrier(null), 'InvalidArgument');
    }
  }
  assertFilled(data, 1);
  assertFilled(wide, 1);
  assert.deepEqual(await each(comms, (comm) => comm.allReduce(1)), [2, 2]);
  await each(comms, (comm, rank) => comm.sendValue(`from ${rank}`, 1 - rank));
  assert.deepEqual(await each(comms, (comm, rank) => comm.recvValue(1 - rank)), ['from 1', 'from 0']);
  await each(comms, (comm) => comm.destroy());
}

/** Each operation with each value of one option. */
function withOption(operations, name, values, others = {}) {
  return operations.flatMap((operation) =>
    values.map((value) => [operation, name, ...OPERATIONS[operation], { ...others, [name]: value }]),
  );
}

describe('a refusal names the argument and changes nothing', () => {
  const cases = {
    'data that is no usable array': ON_ARRAYS.flatMap((operation) =>
      [...NOT_ARRAYS, ...UNUSABLE_ARRAYS, null].map((value) => [
        operation,
        operation.startsWith('recv') ? 'out' : 'data',
        value,
        ...OPERATIONS[operation].slice(1),
      ]),
    ),
    'numbers where only arrays go': ['allGather', 'gather', 'reduceScatter', 'scatter', 'allToAll'].flatMap((name) => [
      [name, 'data', 1],
      [name, 'data', [1, 2]],
    ]),
    'bad numbers and lists': [
      ['allReduce', 'data', 2n ** 63n],
      ['allReduce', 'data[1]', [1, '2']],
      ['allReduce', 'data[1]', [data, 2]],
      ['allReduce', 'data[0]', ['1']],
      ['allReduce', 'data[1]', [data, new Int32Array(4)]],
      ['allReduce', 'data[1]', [data, detached()]],
      ['allReduce', 'data', [data, data]],
      ['allReduce', 'out', [data], { out: floats(4) }],
      ['allReduce', 'out', [data], { out: [floats(2), floats(2)] }],
      ['broadcast', 'out[0]', [data], { out: [floats(3)] }],
      ['allReduce', 'out', 1, { out: new Float64Array(1) }],
    ],
    'options that are no object': ALL.flatMap((operation) =>
      [null, 1, 'sum', [], floats(4)].map((value) => [operation, 'options', ...OPERATIONS[operation], value]),
    ),
    'options that the operation does not take': [
      ...withOption(ALL, 'timeOut', [5]),
      ...withOption(['allReduce', 'allGather', 'barrier', 'send'], 'root', [0]),
      ...withOption(['broadcast', 'allGather', 'recv'], 'op', ['sum']),
      ...withOption(['allReduce', 'allToAll'], 'counts', [[2, 2]]),
      ...withOption(['allReduce'], 'exclusive', [true]),
    ],
    timeout: withOption(ALL, 'timeout', [0, -1, Number.NaN, '5', null]),
    signal: withOption(ALL, 'signal', [{}, new AbortController(), null]),
    stream: withOption(ALL, 'stream', [{}, 0, null]),
    root: withOption(ROOTED, 'root', NOT_RANKS),
    peer: [...NOT_RANKS, undefined].flatMap((peer) => [
      ['send', 'peer', data, peer],
      ['recv', 'peer', data, peer],
      ['sendValue', 'peer', 1, peer],
      ['recvValue', 'peer', peer],
    ]),
    op: [
      ...withOption(REDUCTIONS, 'op', ['mean', 'SUM', 'xor', 0, null]),
      ...withOption(REDUCTIONS, 'op', ['max'], { scale: 2 }),
      ...withOption(['scan'], 'op', ['avg'], { exclusive: true }),
    ],
    scale: [
      ...withOption(REDUCTIONS, 'scale', [Number.NaN, Infinity, '2', null]),
      ['allReduce', 'scale', new Int32Array(4), { scale: 0.5 }],
    ],
    exclusive: withOption(['scan'], 'exclusive', [1, 'yes', null]),
    dtype: [
      ...withOption(ON_ARRAYS, 'dtype', ['float', 'int32', 'float16', 'constructor', 4, null]),
      ['allReduce', 'dtype', new Int16Array(4), { dtype: 'bfloat16' }],
      ['allReduce', 'dtype', new Uint16Array(4), { dtype: 'float8e4m3' }],
    ],
    out: withOption(WITH_OUT, 'out', [...NOT_ARRAYS.slice(1), ...UNUSABLE_ARRAYS, floats(3), new Int32Array(4)]),
    'an overlap that is not in place': [
      ...['allReduce', 'reduce', 'scan', 'broadcast'].flatMap((name) => [
        [name, 'out', wide.subarray(0, 4), { out: wide.subarray(3, 7) }],
        [name, 'out', wide.subarray(1, 5), { out: wide.subarray(0, 4) }],
      ]),
      ['allGather', 'out', wide.subarray(4, 8), { out: wide.subarray(0, 8) }],
      ['allGather', 'out', wide.subarray(1, 5), { out: wide, counts: 'auto' }],
      ['gather', 'out', wide.subarray(1, 5), { out: wide.subarray(0, 8) }],
      ['reduceScatter', 'out', wide, { out: wide.subarray(6) }],
      ['scatter', 'out', wide, { out: wide.subarray(1, 7) }],
      ['allToAll', 'out', wide, { out: wide }],
      ['allReduce', 'out', [data, wide.subarray(0, 4)], { out: [wide.subarray(0, 4), data] }],
    ],
    'lengths that do not divide': ['reduceScatter', 'scatter', 'allToAll'].map((name) => [name, 'data', floats(3)]),
    counts: [
      ...withOption(['allGather', 'gather', 'reduceScatter', 'scatter'], 'counts', [[4], [4, -1], [4, 0.5], 4, 'all']),
      ...withOption(['reduceScatter', 'scatter'], 'counts', ['auto', [1, 2]]),
      ...withOption(['allToAll'], 'sendCounts', ['auto', [1, 2], [4]]),
      ...withOption(['allToAll'], 'recvCounts', [[2], [2, -2], 'all']),
      ...withOption(['allGather', 'gather'], 'countsOut', [5, new Int32Array(1), Object.freeze([])], {
        counts: 'auto',
      }),
      ['allGather', 'counts[0]', data, { counts: [3, 4] }],
      ['allToAll', 'recvCounts[0]', data, { sendCounts: [1, 3], recvCounts: [2, 2] }],
      ['scatter', 'out', null, { root: 1 }],
      ['scatter', 'counts[0]', null, { root: 1, out: data, counts: [3, 4] }],
    ],
    'values that cannot be cloned': [() => {}, Symbol('name'), { nested: new WeakMap() }].flatMap((value) => [
      ['broadcastValue', 'value', value],
      ['allGatherValue', 'value', value],
      ['gatherValue', 'value', value],
      ['sendValue', 'value', value, 1],
    ]),
  };
  for (const [name, calls] of Object.entries(cases)) test(name, (t) => assertRefused(t, calls));

  test('split', async (t) => {
    const comms = await localRanks(t, 2);
    for (const [name, options] of [
      ['options', undefined],
      ['color', {}],
      ['color', { color: 'red' }],
      ['color', { color: 0.5 }],
      ['key', { color: 0, key: Number.NaN }],
      ['config', { color: 0, config: 5 }],
      ['maxCTAs', { color: 0, config: { maxCTAs: 0 } }],
      ['colour', { color: 0, colour: 1 }],
      ['timeout', { color: 0, timeout: -1 }],
    ]) {
      await each(comms, (comm) => failure(comm.split(options), 'InvalidArgument', new RegExp(`\`${name}\``)));
    }
    assert.deepEqual(await each(comms, (comm) => comm.allReduce(1)), [2, 2]);
  });

  test('alloc, free, register, groups and streams', async (t) => {
    const [comm] = await localRanks(t, 1);
    const allocated = comm.alloc('float32', 4).fill(1);
    for (const [name, call] of [
      ...['float', Float32Array, undefined].map((dtype) => ['dtype', () => comm.alloc(dtype, 1)]),
      ...[-1, 0.5, '4', undefined, 2 ** 50].map((length) => ['length', () => comm.alloc('int8', length)]),
      ...[...NOT_ARRAYS, data, allocated.subarray(1)].map((array) => ['array', () => comm.free(array)]),
      ...[...NOT_ARRAYS, ...UNUSABLE_ARRAYS].map((array) => ['array', () => comm.register(array)]),
      ['fn', () => group()],
      ['fn', () => groupSync([])],
      ['event', () => new Stream().wait(new Stream())],
    ]) {
      await failure(call, 'InvalidArgument', new RegExp(`\`${name}\``));
    }
    assertFilled(allocated, 1);
  });
});

test('an option that is undefined is absent', async (t) => {
  const [comm] = await localRanks(t, 1);
  const names = ['op', 'out', 'root', 'scale', 'dtype', 'stream', 'timeout', 'signal', 'counts'];
  assert.equal(await comm.allReduce(5, Object.fromEntries(names.map((name) => [name, undefined]))), 5);
});

test('a getter that throws refuses the call, and is its cause', async (t) => {
  const [comm] = await localRanks(t, 1);
  const cause = new Error('from a getter');
  const options = {
    get op() {
      throw cause;
    },
  };
  assert.equal((await failure(comm.allReduce(1, options), 'InvalidArgument')).cause, cause);
  assert.equal(await comm.allReduce(1), 1);
});

test('options are read at the call, so the caller may reuse the object', async (t) => {
  const comms = await localRanks(t, 2);
  const streams = [new Stream(), new Stream()];
  const options = {};
  const sums = [];
  await group(() => {
    for (const comm of comms) {
      options.stream = streams[comm.rank];
      sums.push(comm.allReduce(1, options));
    }
    options.stream = 'no longer a stream';
  });
  assert.deepEqual(await Promise.all(sums), [2, 2]);
});

test("an `out` too short for 'auto' counts is not written past its end", async (t) => {
  const comms = await localRanks(t, 2);
  const room = floats(8);
  const call = (comm, out) => comm.allGather(floats(3, 1), { counts: 'auto', out }).then(() => comm.barrier());
  await Promise.all([
    failure(call(comms[0], room.subarray(0, 5)), 'InvalidArgument', /`out` has 5 elements, but 6/),
    failure(call(comms[1]), 'RemoteError', /`out`/, [0]),
  ]);
  assertFilled(room, 0);
});

test('a call that has been made many times is checked like a new one', async (t) => {
  const [comm] = await localRanks(t, 1);
  const [data, out] = [floats(4, 1), floats(4)];
  comm.register(data);
  const throwing = {
    get out() {
      throw new Error('no');
    },
  };
  for (const options of [out, new Stream(), null, { outs: out }, { out, op: 'xor' }, throwing]) {
    for (const usual of [undefined, { out }]) {
      await comm.allReduce(data, usual);
      await assert.rejects(comm.allReduce(data, options), { code: 'InvalidArgument' });
    }
  }
  assertFilled(comm.allReduceSync(data, { out, scale: 3 }), 3);
  assertFilled(comm.allReduceSync(data, { out }), 1);
  structuredClone(out.buffer, { transfer: [out.buffer] });
  await failure(() => comm.allReduceSync(data, { out }), 'InvalidArgument');
});
