// One of two processes that share device 0. Gives the microseconds for a small all-reduce.
import { Device } from 'tsccl/gpu';
import { median } from './measure.js';

const CALLS = 200;

export default async function (world, config) {
  const comm = await world.split({ color: 0, config: { device: 0, ...config } });
  const data = new Device(0).alloc('float32', 4);
  await data.fill(comm.rank + 1);
  const times = { queued: [], blocking: [] };
  for (let round = 0; round < 6; round++) {
    for (const [form, samples] of Object.entries(times)) {
      world.barrierSync();
      const start = performance.now();
      for (let call = 1; call < CALLS; call++)
        comm[form === 'queued' ? 'allReduce' : 'allReduceSync'](data, { op: 'max' });
      await comm.allReduce(data, { op: 'max' });
      if (round > 0) samples.push(((performance.now() - start) * 1000) / CALLS);
    }
  }
  if ((await data.read()).some((value) => value !== 2)) throw new Error('The all-reduce gave wrong data');
  return { queued: median(times.queued), blocking: median(times.blocking) };
}
