import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { getHeapSpaceStatistics } from 'node:v8';
import { init } from 'tsccl';
import { median } from '../compare.js';

/** MiB of private memory, and of shared memory in proportion. Files, such as Node's code, are the same for everyone. */
function held() {
  const fields = readFileSync('/proc/self/smaps_rollup', 'utf8').matchAll(/^Pss_(?:Anon|Shmem): +(\d+)/gm);
  return [...fields].reduce((sum, [, kilobytes]) => sum + kilobytes / 1024, 0);
}

const nodesOwn = Number(execFileSync(process.execPath, ['-p', `const { readFileSync } = fs; (${held})()`]));
const stages = JSON.parse(process.argv[2]);
const comm = await init();
const whole = new Float32Array(Math.max(...stages.map(([bytes]) => bytes)) / 4).fill(1);
const figures = [];
for (const [bytes, calls] of stages) {
  const data = whole.subarray(0, bytes / 4);
  const batches = Math.min(calls, 5);
  const times = [];
  for (let batch = 0; batch < batches; batch++) {
    const start = performance.now();
    for (let call = 0; call < calls / batches; call++) await comm.allReduce(data, { op: 'max' });
    times.push(performance.now() - start);
  }
  const young =
    getHeapSpaceStatistics().find((space) => space.space_name === 'new_space').physical_space_size / 2 ** 20;
  const own = held() - nodesOwn - whole.byteLength / 2 ** 20;
  const [extra, withoutYoung, ms] = await comm.allReduce([own, own - young, median(times)], { op: 'max' });
  figures.push({ extra, withoutYoung, ms });
}
if (comm.rank === 0) console.log(JSON.stringify(figures));
