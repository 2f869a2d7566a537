// One rank of tsccl under measurement. The protocol and the method are described in ../job.js.
import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { createInterface } from 'node:readline';
import koffi from 'koffi';
import { init } from 'tsccl';

const LOOP_LIMIT = 16;
const COPY_LIMIT = 256;
const VALUES = new Float32Array(Uint8Array.from({ length: 32 }, (_, i) => 0x40 + (i >> 2)).buffer);
const memset = koffi.load(null).func('void memset(uintptr_t, int, size_t)');

const comm = await init();
const { rank, size } = comm;
const patterns = [];
const buffers = { alloc: [], plain: [] };

function buffersOf(kind, count) {
  if (buffers[kind][0]?.length !== count) {
    if (kind === 'alloc') for (const array of buffers.alloc) comm.free(array);
    const make = () => (kind === 'alloc' ? comm.alloc('float32', count) : new Float32Array(count));
    buffers[kind] = [make(), make()];
  }
  return buffers[kind];
}

function rewrite(input, address, call) {
  if (input.length > COPY_LIMIT) memset(address, 0x40 + (call & 7), input.length * 4);
  else if (input.length > LOOP_LIMIT) input.set(patterns[call & 7]);
  else for (let i = 0, value = VALUES[call & 7]; i < input.length; i++) input[i] = value;
}

const REPEAT = {
  sync(input, address, options, calls) {
    for (let call = calls - 1; call >= 0; call--) {
      rewrite(input, address, call);
      comm.allReduceSync(input, options);
    }
  },
  async promise(input, address, options, calls) {
    for (let call = calls - 1; call >= 0; call--) {
      rewrite(input, address, call);
      await comm.allReduce(input, options);
    }
  },
};

async function check(form, input, output, options) {
  for (let i = 0; i < input.length; i++) input[i] = ((i % 1021) + 1) * (rank + 1);
  if (form === 'sync') comm.allReduceSync(input, options);
  else await comm.allReduce(input, options);
  const factor = (size * (size + 1)) / 2;
  let wrong = 0;
  for (let i = 0; i < output.length; i++) if (output[i] !== ((i % 1021) + 1) * factor) wrong++;
  return [wrong];
}

function countFarFrom(output, expected) {
  let wrong = 0;
  for (let i = 0; i < output.length; i++) if (!(Math.abs(output[i] - expected) < expected * 1e-4)) wrong++;
  return wrong;
}

async function measure(form, input, output, options, untimed, timed) {
  const address = Number(koffi.address(input));
  if (input.length <= COPY_LIMIT) for (const [i, value] of VALUES.entries()) patterns[i] = input.map(() => value);
  await REPEAT[form](input, address, options, untimed);
  output[0] = output[output.length - 1] = 0;
  comm.barrierSync();
  const start = process.hrtime.bigint();
  await REPEAT[form](input, address, options, timed);
  const end = process.hrtime.bigint();
  comm.barrierSync();
  return [countFarFrom(output, VALUES[0] * size), start, end];
}

const { version } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'));
const link = connect(process.argv[2]);
link.write(`${rank} ${size} ${process.pid} ${version}\n`);
for await (const line of createInterface(link)) {
  const [verb, variant, ...numbers] = line.split(' ');
  const [kind, form] = variant.split('/');
  const [count, inPlace, untimed, timed] = numbers.map(Number);
  const [input, spare] = buffersOf(kind, count);
  const output = inPlace ? input : spare;
  const options = inPlace ? undefined : { out: output };
  const reply = await (verb === 'check' ? check : measure)(form, input, output, options, untimed, timed);
  link.write(`${reply.join(' ')}\n`);
}
await comm.destroy();
