// One rank of ../tuner.js. It has a communicator for each contender, and they take turns.
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { init } from 'tsccl';

const FORCED = ['OneShot', 'TwoShot', 'Doubling', 'Ring', 'Hierarchical', 'Tree', 'PAT', 'Chain'];
const TURN_US = 20_000;
const WARM_UP_TURNS = 3;

/** The lengths of the input and the output, for a collective of so many elements in all. */
export const LENGTHS = {
  allReduce: (count) => [count, count],
  reduce: (count) => [count, count],
  broadcast: (count) => [count, count],
  allGather: (count, size) => [Math.ceil(count / size), Math.ceil(count / size) * size],
  reduceScatter: (count, size) => LENGTHS.allGather(count, size).reverse(),
};

function callOf({ size }, collective, bytes) {
  const [data, out] = LENGTHS[collective](bytes / 4, size).map((length) => new Float32Array(length).fill(1));
  return (comm) => comm[`${collective}Sync`](data, { out });
}

/** What the tuner logs at each size, from a communicator of its own, since logging slows every call. */
async function choicesOf(algorithm, collective, sizes) {
  const directory = mkdtempSync(join(tmpdir(), 'tsccl-tuner-'));
  const log = { NCCL_DEBUG: 'INFO', NCCL_DEBUG_SUBSYS: 'TUNING', NCCL_DEBUG_FILE: join(directory, 'log') };
  Object.assign(process.env, log);
  const comm = await init({ algorithm });
  for (const name of Object.keys(log)) delete process.env[name];
  for (const bytes of sizes) callOf(comm, collective, bytes)(comm);
  await comm.destroy();
  const lines = readFileSync(log.NCCL_DEBUG_FILE, 'utf8').matchAll(/variant (\w+) time (\S+) us/g);
  rmSync(directory, { recursive: true });
  return [...lines].map(([, variant, estimate]) => ({ variant, estimate: Number(estimate) }));
}

/** Microseconds a call, on the slowest rank. */
function time(control, comm, call, calls) {
  call(comm);
  control.barrierSync();
  const start = performance.now();
  for (let done = 0; done < calls; done++) call(comm);
  return control.allReduceSync((1000 * (performance.now() - start)) / calls, { op: 'max' });
}

export default async function rank(control, { nodes, collective, sizes, rounds }) {
  process.env.NCCL_HOSTID = `node${Math.floor((control.rank * nodes) / control.size)}`;
  const contenders = [];
  for (const algorithm of [undefined, ...FORCED]) {
    const choices = await choicesOf(algorithm, collective, sizes);
    // Naming an algorithm that cannot run here leaves the tuner free.
    if (algorithm && choices.some(({ variant }) => variant !== algorithm)) continue;
    contenders.push({ name: algorithm ?? 'tuner', choices, comm: await init({ algorithm }), samples: [] });
  }
  for (const bytes of sizes) {
    const call = callOf(control, collective, bytes);
    const turns = contenders.map(({ comm, samples }) => {
      let calls = 1;
      for (let turn = 0; turn < WARM_UP_TURNS; turn++) calls = Math.ceil(TURN_US / time(control, comm, call, calls));
      samples.push([]);
      return () => samples.at(-1).push(time(control, comm, call, calls));
    });
    for (let round = 0; round < rounds; round++) for (const turn of round % 2 ? turns.toReversed() : turns) turn();
  }
  for (const { comm } of contenders) await comm.destroy();
  return contenders.map(({ comm, ...results }) => results);
}
