// Data-parallel training: a small network learns the state that a US zip code lies in from its position.
//   npx tsccl run -n 2 --on-failure continue train.ts
import { readFileSync } from 'node:fs';
import '@tensorflow/tfjs-backend-wasm';
import * as tf from '@tensorflow/tfjs';
import { CollectiveError, init } from 'tsccl';

const STEPS = Number(process.argv[2] ?? 200);
const BATCH = 2048;
const WIDTH = 128;
const RATE = 0.3;

const file = new URL('node_modules/vega-datasets/data/zipcodes.csv', import.meta.url);
const rows = readFileSync(file, 'utf8')
  .trim()
  .split('\n')
  .slice(1)
  .map((line) => line.split(','));
const states = [...new Set(rows.map((row) => row[4]))];
const places = rows.map(([, north, east]) => [(Number(north) - 38) / 5, (Number(east) + 92) / 12]);
const labels = rows.map((row) => states.indexOf(row[4]));

await tf.setBackend('wasm');
let comm = await init();
const shapes = [[2, WIDTH], [WIDTH], [WIDTH, WIDTH], [WIDTH], [WIDTH, states.length], [states.length]];
const weights = shapes.map((shape) =>
  tf.variable(tf.randomNormal(shape, 0, shape[0] ** -0.5, 'float32', 1 + comm.rank)),
);

// A tensor's array can be the tensor's own storage, which a collective would overwrite behind the library's back, and
// which may move or be freed meanwhile. So values are copied into arrays of our own, and copied out again.
const buffers = weights.map(({ size }) => comm.alloc('float32', size));
const copyIn = (tensors: tf.Tensor[]) => buffers.map((buffer, index) => buffer.set(tensors[index].dataSync()));
const copyOut = (index: number) => tf.tensor(buffers[index].slice(), shapes[index]);

/** This rank's part of a batch. The mean over the ranks is the batch's loss, however unevenly it divides. */
function lossOf(step: number): tf.Scalar {
  const picks: number[] = [];
  for (let at = comm.rank; at < BATCH; at += comm.size) picks.push(((step * BATCH + at) * 7919) % rows.length);
  let values = tf.tensor(picks.map((pick) => places[pick]));
  for (let layer = 0; layer < weights.length; layer += 2) {
    values = tf.add(tf.matMul(layer > 0 ? tf.tanh(values) : values, weights[layer]), weights[layer + 1]);
  }
  const wanted = tf.cast(
    tf.oneHot(
      picks.map((pick) => labels[pick]),
      states.length,
    ),
    'float32',
  );
  return tf.mul(tf.sum(tf.mul(wanted, tf.logSoftmax(values))), -comm.size / BATCH);
}

let step = 0;

async function train(): Promise<number> {
  // Every rank starts from rank 0's state. After a failure, some may be a step ahead of the others.
  copyIn(weights);
  [step] = await Promise.all([comm.broadcast(step), comm.broadcast(buffers)]);
  tf.tidy(() => void weights.map((weight, index) => weight.assign(copyOut(index))));

  for (; step < STEPS; step++) {
    tf.tidy(() => {
      const { grads } = tf.variableGrads(() => lossOf(step));
      copyIn(weights.map(({ name }) => grads[name]));
    });
    await comm.allReduce(buffers, { op: 'avg' });
    tf.tidy(() => void weights.map((weight, index) => weight.assign(tf.sub(weight, tf.mul(copyOut(index), RATE)))));
    if (comm.rank === 0 && step % 20 === 0) console.log(`step ${step}`);
  }
  return comm.allReduce(
    tf.tidy(() => lossOf(step).dataSync()[0]),
    { op: 'avg' },
  );
}

const start = performance.now();
let loss: number | undefined;
while (loss === undefined) {
  try {
    loss = await train();
  } catch (error) {
    if (!(error instanceof CollectiveError && error.code === 'RemoteError')) throw error;
    const survivors = await comm.shrink();
    await comm.destroy();
    if (!survivors) throw error;
    comm = survivors;
  }
}
if (comm.rank === 0) console.log(JSON.stringify({ ranks: comm.size, loss, ms: Math.round(performance.now() - start) }));
await comm.destroy();
