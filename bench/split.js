// Times comm.split on 4 local ranks: node bench/split.js
import { setTimeout as delay } from 'node:timers/promises';
import { launch } from 'tsccl';
import { median } from './compare.js';

export default async function timeSplits(comm) {
  // Until then the ranks are still starting their progress threads.
  await delay(1000);
  const times = [];
  for (let split = 0; split < 500; split++) {
    comm.barrierSync();
    const start = performance.now();
    const child = await comm.split({ color: 0 });
    times.push(performance.now() - start);
    await child.destroy();
  }
  return times;
}

if (!process.env.TSCCL_SIZE) {
  const times = await launch(import.meta.url, { ranks: 4 });
  const slowest = times[0].map((_, split) => Math.max(...times.map((own) => own[split])));
  const show = (from, to) => `splits ${from + 1} to ${to}: ${median(slowest.slice(from, to)).toFixed(2)} ms`;
  console.log(`Median time of the slowest rank. ${[show(0, 1), show(1, 20), show(20, 500)].join('; ')}`);
}
