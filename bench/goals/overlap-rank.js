import { init } from 'tsccl';
import { median } from '../compare.js';

const ROUNDS = 5;
const comm = await init();
const data = new Float32Array(2 ** 24);

/** A fixed amount of work, which takes longer if its core is taken from it. */
function compute(steps) {
  let value = 1;
  for (let step = 0; step < steps; step++) value = (value * 31 + step) | 0;
  return value;
}

async function timeOf(action) {
  await comm.barrier();
  const start = performance.now();
  await action();
  return comm.allReduce(performance.now() - start, { op: 'max' });
}

const communicate = () => comm.allReduce(data);
await timeOf(communicate);
await timeOf(() => compute(5e7));
const steps = Math.round((5e7 * (await timeOf(communicate))) / (await timeOf(() => compute(5e7))));
const ways = {
  alone: communicate,
  work: () => compute(steps),
  both: () => Promise.all([communicate(), compute(steps)]),
};
const times = { alone: [], work: [], both: [] };
for (let round = 0; round < ROUNDS; round++) {
  for (const [name, action] of Object.entries(ways)) times[name].push(await timeOf(action));
}
if (comm.rank === 0)
  console.log(JSON.stringify(Object.fromEntries(Object.keys(ways).map((name) => [name, median(times[name])]))));
