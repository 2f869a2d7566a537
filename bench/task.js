// A task is one call that every library is to make: { operation, ranks, type, operator, inPlace, unaligned, blocks }.
// `blocks[from][to]` is how many elements one rank has for another; operations that divide nothing use `blocks[0][0]`.
import { encode } from '../dist/kernels/codec.js';
import { isNarrowFloat, TYPE_NAMED } from '../dist/kernels/table.js';

const whole = { divides: 'nothing' };
const [bySender, byReceiver, byBoth] = ['output', 'input', 'both'].map((divides) => ({ divides }));

const EVEN = {
  allReduce: { ...whole, reduces: true, inPlace: true },
  reduce: { ...whole, reduces: true, inPlace: true, rootWrites: true },
  scan: { ...whole, reduces: true, inPlace: true },
  reduceScatter: { ...byReceiver, reduces: true },
  broadcast: { ...whole, inPlace: 'always', rootReads: true },
  allGather: { ...bySender, inPlace: true },
  gather: { ...bySender, rootWrites: true },
  scatter: { ...byReceiver, rootReads: true },
  allToAll: byBoth,
  sendRecv: whole,
  pingPong: whole,
  barrier: whole,
};

/** Those that end in V take uneven counts. */
export const OPERATIONS = Object.fromEntries(
  Object.entries(EVEN).flatMap(([name, facts]) => [
    [name, facts],
    ...(facts.divides === 'nothing' ? [] : [[`${name}V`, { ...facts, uneven: true }]]),
  ]),
);

const sum = (values) => values.reduce((total, value) => total + value, 0);

/** The task whose longer buffer has about `bytes`. `random` draws the uneven counts. */
export function makeTask({ operation, ranks, bytes, type = 'float32', operator = 'sum', inPlace, unaligned }, random) {
  const { divides, uneven, inPlace: may } = OPERATIONS[operation];
  const mean = bytes / TYPE_NAMED[type].bytes / (divides === 'nothing' ? 1 : ranks);
  const draw = () => Array.from({ length: ranks }, () => Math.ceil(mean * (uneven ? 0.25 + 1.5 * random() : 1)));
  const shared = draw();
  const blocks = shared.map((count) => ({ both: draw(), output: shared.map(() => count) })[divides] ?? shared);
  return { operation, ranks, type, operator, inPlace: may === 'always' || Boolean(may && inPlace), unaligned, blocks };
}

function layoutOf({ operation, type, inPlace, unaligned, blocks }, rank) {
  const { divides } = OPERATIONS[operation];
  const width = TYPE_NAMED[type].bytes;
  const [sent, received] = [blocks[rank], blocks.map((counts) => counts[rank])];
  const inputBytes = width * (['input', 'both'].includes(divides) ? sum(sent) : sent[0]);
  const outputBytes = width * (['output', 'both'].includes(divides) ? sum(received) : received[0]);
  // Not just after the input within a page, where glibc's memcpy is 20 times slower on some processors.
  const outputAt = unaligned ? 35 * width : 0;
  const own = divides === 'output' ? width * sum(received.slice(0, rank)) : 0;
  const inputAt = inPlace ? outputAt + own : unaligned ? width : 0;
  return { width, inputBytes, outputBytes, inputAt, outputAt, sent, received };
}

/** The longer of rank 0's buffers. */
export function bytesOf(task) {
  const { inputBytes, outputBytes } = layoutOf(task, 0);
  return task.operation === 'barrier' ? 0 : Math.max(inputBytes, outputBytes);
}

/** How many calls make a cycle of roots. */
export function rootsOf({ operation, ranks }) {
  const { rootReads, rootWrites } = OPERATIONS[operation];
  return rootReads || rootWrites ? ranks : 1;
}

/** Small whole numbers, whose results are exact in any order. */
function tileOf(name, rank) {
  const type = TYPE_NAMED[name];
  const values = Array.from({ length: 61 }, (_, index) => 1 + ((index * index + 3 * rank + (index >> 2)) % 7));
  if (isNarrowFloat(type)) return encode(values, name);
  return type.array.from(values, type.bytes === 8 && !type.float ? BigInt : Number);
}

/** What a rank's driver is told. */
export function wordsOf(task, rank) {
  const { rootReads, rootWrites } = OPERATIONS[task.operation];
  const { width, inputBytes, outputBytes, inputAt, outputAt, sent, received } = layoutOf(task, rank);
  const flags = [task.inPlace, rootReads, rootWrites].map((flag) => Number(Boolean(flag)));
  const tile = Buffer.from(tileOf(task.type, rank).buffer).toString('hex');
  const sizes = [width, inputBytes, outputBytes, inputAt, outputAt];
  return [task.operation, task.type, task.operator, ...sizes, ...flags, tile, ...sent, ...received];
}
