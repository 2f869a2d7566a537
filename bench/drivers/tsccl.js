// One rank of tsccl under measurement. The protocol and the method are described in ../job.js.
import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { createInterface } from 'node:readline';
import { isMainThread, workerData } from 'node:worker_threads';
import { crc32 } from 'node:zlib';
import koffi from 'koffi';
import { init, Stream } from 'tsccl';
import { TYPE_NAMED } from '../../dist/kernels/table.js';
import { coreOf } from '../cores.js';
import { callOf } from './tsccl-calls.js';

const LOOP_LIMIT = 32;
const COPY_LIMIT = 1024;
const libc = koffi.load(null);
const memset = libc.func('void memset(uintptr_t, int, size_t)');

if (!isMainThread) {
  const mask = new Uint8Array(128);
  mask[coreOf(workerData.rank) >> 3] = 1 << (coreOf(workerData.rank) & 7);
  libc.func('int sched_setaffinity(int, size_t, void *)')(0, mask.length, mask);
}
const comm = await init(workerData ?? undefined);
const { rank, size } = comm;
const held = new Map();

/** The buffer for one use is kept from task to task while its length stays the same. */
function bufferFor(kind, use, bytes) {
  const old = held.get(kind + use);
  if (old?.length === bytes) return old.buffer;
  if (old && kind === 'alloc') comm.free(old);
  held.set(kind + use, kind === 'alloc' ? comm.alloc('uint8', bytes) : new Uint8Array(bytes));
  if (old?.length > 2 ** 24) globalThis.gc();
  return held.get(kind + use).buffer;
}

/** Views of very unequal lengths, like the layers of a model. */
function listOf(array, count) {
  const weights = Array.from({ length: count }, (_, index) => 2 ** (((index * 7919) % 97) / 8));
  const before = (index) => weights.slice(0, index).reduce((sum, weight) => sum + weight, 0);
  const edge = (index) => Math.round((array.length * before(index)) / before(count));
  return weights.map((_, index) => array.subarray(edge(index), edge(index + 1)));
}

function taskOf([variant, operation, dtype, op, ...words]) {
  const [kind, form, pieces] = variant.split('/');
  const [width, inputBytes, outputBytes, inputAt, outputAt, inPlace, rootReads, rootWrites] = words.map(Number);
  const counts = words.slice(9).map(Number);
  const first = bufferFor(kind, 'output', outputAt + outputBytes);
  const second = inPlace ? first : bufferFor(kind, 'input', inputAt + inputBytes);
  const typed = (buffer, at, bytes) => {
    const array = new TYPE_NAMED[dtype].array(buffer, at, bytes / width);
    return pieces ? listOf(array, Number(pieces)) : array;
  };
  const stream = form === 'stream' ? new Stream() : undefined;
  const call = callOf(comm, operation, form === 'sync', {
    data: typed(second, inputAt, inputBytes),
    out: inPlace && inputBytes === outputBytes ? undefined : typed(first, outputAt, outputBytes),
    op,
    dtype,
    stream,
    sendCounts: counts.slice(0, size),
    recvCounts: counts.slice(size),
  });
  const callAndSynchronize = (root) => {
    call(root);
    return stream.synchronize();
  };
  const input = new Int32Array(second, inputAt, inputBytes / 4);
  return {
    call: stream ? callAndSynchronize : call,
    repeat: form === 'sync' ? repeatSync : repeatAsync,
    input,
    address: Number(koffi.address(input)),
    patterns: Array.from({ length: 8 }, (_, value) => input.slice(0, COPY_LIMIT / 4).fill(value)),
    output: Buffer.from(first, outputAt, outputBytes),
    tile: Buffer.from(words[8], 'hex'),
    rootReads: rootReads === 1,
    rootWrites,
  };
}

function rewrite({ input, address, patterns }, pattern) {
  if (input.length > COPY_LIMIT / 4) memset(address, 0x40 + pattern, input.length * 4);
  else if (input.length > LOOP_LIMIT / 4) input.set(patterns[pattern]);
  else for (let i = 0; i < input.length; i++) input[i] = pattern;
}

function repeatSync(task, calls) {
  for (let left = calls, root = 0; left > 0; left--, root = root + 1 === size ? 0 : root + 1) {
    if (!task.rootReads || root === rank) rewrite(task, left & 7);
    task.call(root);
  }
}

async function repeatAsync(task, calls) {
  for (let left = calls, root = 0; left > 0; left--, root = root + 1 === size ? 0 : root + 1) {
    if (!task.rootReads || root === rank) rewrite(task, left & 7);
    await task.call(root);
  }
}

async function check({ call, input, output, tile, rootWrites }) {
  output.fill(0);
  Buffer.from(input.buffer, input.byteOffset, input.byteLength).fill(tile);
  await call(size - 1);
  return [rootWrites && rank !== size - 1 ? 0 : crc32(output)];
}

async function measure(task, untimed, timed) {
  await task.repeat(task, untimed);
  comm.barrierSync();
  const start = process.hrtime.bigint();
  await task.repeat(task, timed);
  const end = process.hrtime.bigint();
  comm.barrierSync();
  return [start, end];
}

const { version } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'));
const link = connect(process.argv[2]);
link.write(`${rank} ${size} ${libc.func('int gettid()')()} ${version}\n`);
const tasks = new Map();
let layout;
for await (const line of createInterface(link)) {
  const [verb, untimed, timed, ...words] = line.split(' ');
  // The contenders of one row share their buffers, and those of the next row may free them.
  if (layout !== words.slice(5, 10).join()) tasks.clear();
  layout = words.slice(5, 10).join();
  if (!tasks.has(words.join())) tasks.set(words.join(), taskOf(words));
  const reply = await (verb === 'check' ? check : measure)(tasks.get(words.join()), Number(untimed), Number(timed));
  link.write(`${reply.join(' ')}\n`);
}
await comm.destroy();
