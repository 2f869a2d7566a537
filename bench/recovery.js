// Times what a failure costs 8 local ranks, and what waiting does: node bench/recovery.js
import { setTimeout as delay } from 'node:timers/promises';
import { launch } from 'tsccl';
import { median } from './compare.js';

const JOBS = 9;
const WAIT_MS = 3000;
const now = () => Number(process.hrtime.bigint()) / 1e6;

async function recover(comm) {
  const killAt = await comm.broadcast(now() + 300);
  if (comm.rank === 0) await delay(killAt - now()).then(() => process.kill(process.pid, 'SIGKILL'));
  await comm.barrier().catch(() => {});
  const rejected = now();
  await comm.shrink();
  return { 'kill to rejection, ms': rejected - killAt, 'first shrink, ms': now() - rejected };
}

/** The share of a core that rank 1 uses in a call, after its first 100 ms. */
async function wait(comm) {
  await comm.barrier();
  if (comm.rank === 0) return delay(WAIT_MS).then(() => comm.barrier());
  const waiting = comm.barrier();
  await delay(100);
  const before = process.cpuUsage();
  await waiting;
  const { user, system } = process.cpuUsage(before);
  return { 'waiting for 3 s, % of a core': (user + system) / 10 / (WAIT_MS - 100) };
}

export default (comm, name) => ({ recover, wait })[name](comm);

if (!process.env.TSCCL_SIZE) {
  const figures = {};
  for (const [name, ranks] of [
    ['recover', 8],
    ['wait', 2],
  ]) {
    for (let job = 0; job < JOBS; job++) {
      const [, ...others] = await launch(import.meta.url, { ranks, args: [name], onFailure: 'continue' });
      for (const key of Object.keys(others[0]))
        figures[key] = [...(figures[key] ?? []), Math.max(...others.map((own) => own[key]))];
    }
  }
  for (const [key, values] of Object.entries(figures)) {
    console.log(`${key}: median ${median(values).toFixed(1)}, most ${Math.max(...values).toFixed(1)}`);
  }
}
