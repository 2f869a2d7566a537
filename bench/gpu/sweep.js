// Every size, type and collective for one count of ranks, which all live in this thread.
import assert from 'node:assert/strict';
import { group, initAll } from 'tsccl';
import { Device } from 'tsccl/gpu';
import { openGpu } from '../../dist/gpu/gpu.js';
import { TYPE_NAMED } from '../../dist/kernels/table.js';
import { geometricMean, median, race } from './measure.js';
import { openNccl } from './nccl.js';

const LARGEST = 256 * 2 ** 20;
const SIZES = Array.from({ length: 13 }, (_, power) => 16 * 4 ** power);
const WAYS = ['grouped', 'grouped, own streams', 'kernel per rank'];
const SAMPLE = 4096;

const device = new Device(0);
const gpu = openGpu(0, 'index');
const finishAll = (streams) => gpu.use((driver) => streams.map(({ handle }) => driver.finishStream(handle)));
const copy = (to, from, bytes) => gpu.use((driver) => driver.copy(to, from, bytes, device.stream.handle));

/** Small whole numbers, whose sums are exact in every type and order. */
async function randomArray(dtype) {
  const { bytes } = TYPE_NAMED[dtype];
  const array = device.alloc(dtype, LARGEST / bytes);
  const seed = 65_537;
  await array.subarray(0, seed).write(Array.from({ length: seed }, () => 1 + Math.floor(Math.random() * 15)));
  for (let at = seed * bytes; at < LARGEST; at *= 2)
    copy(array.pointer + BigInt(at), array.pointer, Math.min(at, LARGEST - at));
  await device.synchronize();
  return array;
}

/** In bytes a microsecond, counting those read and those written. */
async function copyBandwidth() {
  const [from, to] = [await randomArray('float32'), await randomArray('float32')];
  const call = () => copy(to.pointer, from.pointer, LARGEST);
  const { times } = await race({ times: { call, finish: () => finishAll([device.stream]) } });
  for (const array of [from, to]) array[Symbol.dispose]();
  return (2 * LARGEST) / Math.min(...times);
}

function contendersFor(collective, { comms, streams, peer }, inputs, outputs) {
  const callsOn = (streamOf) => {
    const options = comms.map((_, rank) => ({ out: outputs[rank], stream: streamOf(rank) }));
    return () => {
      let last;
      for (let rank = 0; rank < comms.length; rank++) last = comms[rank][collective](inputs[rank], options[rank]);
      return last;
    };
  };
  const [shared, own] = [callsOn(() => device.stream), callsOn((rank) => streams[rank])];
  const finish = (last) => Promise.all([last, finishAll(streams)]);
  return {
    NCCL: { call: peer.prepare(collective, inputs, outputs), finish: () => finishAll(streams) },
    [WAYS[0]]: { call: () => group(shared), finish: (last) => last },
    [WAYS[1]]: { call: () => group(own), finish },
    [WAYS[2]]: { call: own, finish },
  };
}

/** Every contender must write the same to both ends of every output. */
async function check(contenders, outputs) {
  const ends = outputs.flatMap((output) => [output.subarray(0, SAMPLE), output.subarray(-SAMPLE)]);
  let expected;
  for (const [name, { call, finish }] of Object.entries(contenders)) {
    await Promise.all(ends.map((end) => end.fill(-1)));
    await finish(call());
    const results = await Promise.all(ends.map((end) => end.read()));
    expected ??= results;
    assert.deepEqual(results, expected, `"${name}" and NCCL give different results`);
  }
}

/** As in nccl-tests, a size is that of the longer of input and output. */
async function measure(collective, job, bytes, buffers) {
  const size = job.comms.length;
  const width = TYPE_NAMED[buffers[0][0].dtype].bytes;
  const block = Math.max(1, Math.floor(bytes / width / size));
  const whole = collective === 'allReduce' ? bytes / width : block * size;
  const lengths = [collective === 'allGather' ? block : whole, collective === 'reduceScatter' ? block : whole];
  const [inputs, outputs] = buffers.map((arrays, side) => arrays.map((array) => array.subarray(0, lengths[side])));
  const contenders = contendersFor(collective, job, inputs, outputs);
  await check(contenders, outputs);
  const times = await race(contenders);
  const ratios = WAYS.map((way) => median(times.NCCL.map((time, round) => time / times[way][round])));
  return { bytes, times: Object.values(times).map(median), ratios, moved: size * (lengths[0] + lengths[1]) * width };
}

const cell = (value, digits = 1) => (typeof value === 'number' ? value.toFixed(digits) : value).padStart(11);

async function sweep(collective, job, buffers, bandwidth) {
  const title = `${collective}, ${buffers[0][0].dtype}, ${job.comms.length} ranks`;
  console.log(`\n${title}`);
  // The compiler of JavaScript needs some thousands of calls.
  for (let round = 0; round < 2; round++) await measure(collective, job, SIZES[0], buffers);
  const rows = [];
  for (const bytes of SIZES) {
    const row = await measure(collective, job, bytes, buffers);
    rows.push(row);
    console.log(
      [cell(bytes, 0), ...row.times.map((time) => cell(time)), ...row.ratios.map((ratio) => cell(ratio, 2))].join(''),
    );
  }
  const { moved, times } = rows.at(-1);
  const ways = WAYS.map((_, way) => {
    const ratios = rows.map((row) => row.ratios[way]);
    const share = (100 * moved) / times[way + 1] / bandwidth;
    return `${geometricMean(ratios).toFixed(2)} ${Math.min(...ratios).toFixed(2)} ${share.toFixed(0)}%`.padStart(20);
  });
  return title.padEnd(36) + ways.join('');
}

export default async function (_world, size, flags) {
  const comms = await initAll(new Array(size).fill(0));
  const streams = comms.map(() => device.createStream());
  const peer = openNccl(flags.nccl, streams, Math.floor(gpu.multiprocessors / size));
  const bandwidth = await copyBandwidth();
  console.log(
    `\n${device.name}, NCCL ${peer.version}, Node ${process.version}; a copy moves ${(bandwidth / 1000).toFixed(0)} GB/s`,
  );
  console.log(`Microseconds a call for NCCL and each way, then NCCL's time over ours. The ways: ${WAYS.join('; ')}`);

  const summary = [];
  for (const dtype of flags.dtypes.split(',')) {
    const buffers = await Promise.all([0, 1].map(() => Promise.all(comms.map(() => randomArray(dtype)))));
    for (const collective of flags.collectives.split(','))
      summary.push(await sweep(collective, { comms, streams, peer }, buffers, bandwidth));
    for (const array of buffers.flat()) array[Symbol.dispose]();
  }
  peer.close();
  return summary;
}
