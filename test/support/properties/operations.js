// Turns a generated call into one rank's calls on its communicator, as `[method, ...arguments]`, and a `check` of
// their results that returns the arrays which they were allowed to write.
import assert from 'node:assert/strict';
import { arrayOf } from '../oracle.js';
import { Part, rotating, sum } from './part.js';

function assertNull(result) {
  assert.equal(result, null);
  return [];
}

/** Comparing identity this way keeps a long array out of the message. */
function assertIs(result, wanted) {
  assert.ok(result === wanted, 'the result is not the array that was given for it');
}

/** The method and options of an operation whose result has the length of its data, and whose data that result is. */
function elementwiseMeaning({ call: { operation }, arithmetic, rank, ranks, root }) {
  const rooted = { ...arithmetic, root: root || undefined };
  return {
    allReduce: ['allReduce', arithmetic, ranks],
    reduce: ['reduce', rooted, rank === root ? ranks : null],
    scan: ['scan', arithmetic, ranks.slice(0, rank + 1)],
    exclusiveScan: ['scan', { ...arithmetic, exclusive: true }, ranks.slice(0, rank)],
    broadcast: ['broadcast', rooted, root],
  }[operation];
}

function onNumbers(part) {
  const [method, options, source] = elementwiseMeaning(part);
  const { as, dtype } = part.call;
  const length = as === 'numbers' ? part.length(0) % 5000 : 1;
  const convert = (array) => (as === 'numbers' ? Array.from(array) : array[0]);
  const given = () => convert(part.fill(new (arrayOf(dtype))(length)));
  const data = given();
  const check = (result) => {
    assert.deepEqual(result, source === null ? null : convert(part.block(source, length)));
    assert.deepEqual(data, given());
    return [];
  };
  return { calls: [[method, data, options]], check };
}

function elementwise(part) {
  if (part.call.as) return onNumbers(part);
  const [method, options, source] = elementwiseMeaning(part);
  const { call, rank, ranks, root, arrays, choices } = part;
  const listed = call.division === 'counts' && method !== 'scan';
  const oneLength = call.division === 'even' ? part.length(0) : sum(ranks.map((each) => part.length(each)));
  const lengths = listed ? call.lengths.map((_, index) => part.length(index)) : [oneLength];
  const pieces = lengths.map((length, index) => {
    const own = rotating(call.ranks, rank + index);
    const origin = sum(lengths.slice(0, index));
    const data = part.fill(arrays.place(own.data, length), origin);
    const apart = choices.target !== 'absent' && own.target === 'out';
    return { data, out: apart ? arrays.place(own.out, length) : data, origin };
  });
  const [data, out] = ['data', 'out'].map((side) => (listed ? pieces.map((piece) => piece[side]) : pieces[0][side]));
  const given = choices.target === 'absent' ? undefined : out;
  const unused = method === 'broadcast' && rank !== root && given && choices.style % 3 === 0;

  const check = (result) => {
    if (source === null) return assertNull(result);
    assertIs(result, given ?? data);
    for (const { out, origin } of pieces) part.assertHolds(out, [part.block(source, out.length, origin)]);
    return pieces.map((piece) => piece.out);
  };
  return { calls: [[method, unused ? null : data, { ...options, out: given }]], check };
}

/** The length of each rank's block, and the `counts` that say so. */
function divide(part, length = (peer) => part.length(peer)) {
  const even = part.call.division === 'even';
  const lengths = part.ranks.map((peer) => (even ? part.length(0) : length(peer)));
  const counts = part.choices.style % 4 === 0 ? Int32Array.from(lengths) : lengths;
  return { lengths, counts: even ? undefined : counts, offset: sum(lengths.slice(0, part.rank)) };
}

/** For a rank that gets a block from every rank. Where lengths are learned on arrival, `out` may have room to spare. */
function collecting(part, lengths, learned, blockFrom, inPlace) {
  const { arrays, choices, size } = part;
  const spare = learned ? choices.style % 3 : 0;
  const out = inPlace ?? (choices.target === 'absent' ? undefined : arrays.place(choices.out, sum(lengths) + spare));
  const countsOut = [undefined, [], new Uint32Array(size), new Float64Array(size)][choices.style % 4];
  const check = (result) => {
    if (out && spare === 0) assertIs(result, out);
    if (out)
      assert.ok(result.buffer === out.buffer && result.byteOffset === out.byteOffset, 'the result is not in `out`');
    part.assertHolds(result, part.ranks.map(blockFrom));
    if (countsOut) assert.deepEqual([...countsOut], lengths);
    return out ? [result] : [];
  };
  return { options: { ...part.arithmetic, out, countsOut }, check };
}

function gathering(part) {
  const { call, rank, root, arrays, choices } = part;
  const { lengths, counts, offset } = divide(part);
  const auto = call.division === 'auto';
  const whole = choices.target === 'inPlace' && !auto ? arrays.place(choices.out, sum(lengths)) : undefined;
  const data = part.fill(whole?.subarray(offset, offset + lengths[rank]) ?? arrays.place(choices.data, lengths[rank]));
  const { options, check } = collecting(part, lengths, auto, (peer) => part.block(peer, lengths[peer]), whole);
  const rooted = call.operation === 'gather';
  return {
    calls: [[call.operation, data, { ...options, counts: auto ? 'auto' : counts, root: rooted ? root : undefined }]],
    check: rooted && rank !== root ? assertNull : check,
  };
}

function allToAll(part) {
  const { call, rank, size, arrays, choices } = part;
  const row = (from) => divide(part, (to) => part.length(from * (size + 1) + to));
  const sent = row(rank);
  const received = divide(part, (from) => row(from).lengths[rank]);
  const recvCounts =
    call.division === 'auto' ? rotating([undefined, 'auto', received.counts], choices.style >> 2) : received.counts;
  const learned = call.division === 'auto' && recvCounts !== received.counts;
  const blockFrom = (from) => part.block(from, received.lengths[from], row(from).offset);
  const { options, check } = collecting(part, received.lengths, learned, blockFrom);
  const data = part.fill(arrays.place(choices.data, sum(sent.lengths)));
  return { calls: [['allToAll', data, { ...options, sendCounts: sent.counts, recvCounts }]], check };
}

function scattering(part) {
  const { call, rank, ranks, root, arrays, choices } = part;
  const { lengths, counts, offset } = divide(part);
  const rooted = call.operation === 'scatter';
  const data = rooted && rank !== root ? null : part.fill(arrays.place(choices.data, sum(lengths)));
  let out;
  if (!data || choices.target === 'out') out = arrays.place(choices.out, lengths[rank]);
  else if (choices.target === 'inPlace') out = data.subarray(offset, offset + lengths[rank]);
  const known = data || choices.style % 3 === 0 ? counts : undefined;
  const check = (result) => {
    if (out) assertIs(result, out);
    part.assertHolds(result, [part.block(rooted ? root : ranks, lengths[rank], offset)]);
    return out ? [out] : [];
  };
  return {
    calls: [[call.operation, data, { ...part.arithmetic, out, counts: known, root: rooted ? root : undefined }]],
    check,
  };
}

/** Every rank sends to the one `root` places on, which may be itself. Some call `send` first, and some last. */
function exchange({ rank, size, root, choices }, describe) {
  const { send, receive, check } = describe((rank + root) % size, (rank - root + size) % size);
  if (choices.style < 6) return { calls: [send, receive], check: (_, received) => check(received) };
  return { calls: [receive, send], check };
}

function messages(part) {
  const { call, rank, arrays, choices, arithmetic } = part;
  return exchange(part, (to, from) => {
    const out = arrays.place(choices.out, part.length(from));
    const any = call.operation === 'recvAny';
    return {
      send: ['send', part.fill(arrays.place(choices.data, part.length(rank))), to, arithmetic],
      receive: any ? ['recvAny', out, arithmetic] : ['recv', out, from, arithmetic],
      check(result) {
        assertIs(result, any ? from : out);
        part.assertHolds(out, [part.block(from, out.length)]);
        return [out];
      },
    };
  });
}

function values(part) {
  const { call, rank, ranks, root } = part;
  // Some values travel with enough bytes to need several chunks.
  const held = (peer) => {
    const value = rotating(call.values, peer);
    return rotating(call.ranks, peer).style % 2 === 0 ? value : { value, bytes: part.block(peer, part.length(peer)) };
  };
  const expecting = (wanted) => (result) => {
    assert.deepEqual(structuredClone(result), structuredClone(wanted));
    return [];
  };
  const collective = (options, wanted) => ({
    calls: [[call.operation, held(rank), options]],
    check: expecting(wanted),
  });
  if (call.operation === 'broadcastValue') return collective({ root }, held(root));
  if (call.operation === 'allGatherValue') return collective(undefined, ranks.map(held));
  if (call.operation === 'gatherValue') return collective({ root }, rank === root ? ranks.map(held) : null);
  const any = call.operation === 'recvValueAny';
  return exchange(part, (to, from) => ({
    send: ['sendValue', held(rank), to],
    receive: any ? ['recvValueAny'] : ['recvValue', from],
    check: expecting(any ? { peer: from, value: held(from) } : held(from)),
  }));
}

function barrier() {
  const check = (result) => {
    assert.equal(result, undefined);
    return [];
  };
  return { calls: [['barrier']], check };
}

const OPERATIONS = {
  ...{
    allReduce: elementwise,
    reduce: elementwise,
    scan: elementwise,
    exclusiveScan: elementwise,
    broadcast: elementwise,
  },
  ...{ allGather: gathering, gather: gathering, reduceScatter: scattering, scatter: scattering, allToAll, barrier },
  ...{ recv: messages, recvAny: messages, recvValue: values, recvValueAny: values },
  ...{ broadcastValue: values, allGatherValue: values, gatherValue: values },
};

/** This rank's `calls`, and `verify`, which takes their results. */
export function prepare(comm, setup, call) {
  const part = new Part(comm, setup, call);
  const { calls, check } = OPERATIONS[call.operation](part);
  part.arrays.remember();
  return { calls, verify: (results) => part.arrays.assertKeptAllBut(check(...results)) };
}

export function start(comm, calls) {
  return calls.map(([method, ...args]) => comm[method](...args));
}

/** Makes a call and checks it, on a rank that has a thread to itself. */
export async function perform(comm, setup, call) {
  const { calls, verify } = prepare(comm, setup, call);
  // In a blocking call, the ranks that take the other form show that the two mix.
  const blocks = call.form === 'blocking' && (call.seed % 4 > 0 || comm.rank % 2 === 0);
  const results = start(comm, blocks ? calls.slice(0, -1) : calls);
  // If the blocking call throws, nothing awaits these.
  for (const result of results) result.catch(() => {});
  if (blocks) {
    const [method, ...args] = calls.at(-1);
    results.push(comm[`${method}Sync`](...args));
  }
  verify(await Promise.all(results));
  // Otherwise a rank that is ahead could have its next message taken by this receive.
  if (call.operation.endsWith('Any')) await comm.barrier();
}
