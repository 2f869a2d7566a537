// k-means over Apache Arrow columns: groups the flights that were late by delay, distance and time of day.
//   npx tsccl run -n 2 kmeans.ts
import { readFileSync } from 'node:fs';
import { tableFromIPC } from 'apache-arrow';
import { init } from 'tsccl';

const CLUSTERS = 128;
const ROUNDS = Number(process.argv[2] ?? 100);
/** What counts as far apart, in minutes, miles and hours. */
const UNITS = [30, 500, 5];

await using comm = await init();
const table = tableFromIPC(
  readFileSync(new URL('node_modules/vega-datasets/data/flights-200k.arrow', import.meta.url)),
);

// Each rank reads its own rows, and keeps as many as happen to be late.
const edge = (rank: number) => Math.floor((table.numRows * rank) / comm.size);
const own = table.slice(edge(comm.rank), edge(comm.rank + 1));
const columns = ['delay', 'distance', 'time'].map((name) => own.getChild(name)?.toArray() as Int16Array | Float32Array);
const late = [...columns[0].keys()].filter((row) => columns[0][row] > 0);
const found = Float32Array.from(late.flatMap((row) => columns.map((column, axis) => column[row] / UNITS[axis])));

// That is uneven, so the points are dealt out again: each rank sends the others what falls in their equal shares.
const total = await comm.allReduce(late.length);
const before = await comm.scan(late.length, { exclusive: true });
const share = (rank: number) => Math.floor((total * rank) / comm.size);
const overlap = (rank: number) => Math.min(share(rank + 1), before + late.length) - Math.max(share(rank), before);
const sendCounts = comm.peers.map((_, rank) => 3 * Math.max(overlap(rank), 0));
const points = await comm.allToAll(found, { sendCounts });

const labels = Uint8Array.from(
  { length: points.length / 3 },
  (_, point) => ((share(comm.rank) + point) * CLUSTERS) / total,
);
/** For each cluster, the sums of its coordinates and then its size; after `recentre`, its centre. */
const centres = new Float64Array(4 * CLUSTERS);

async function recentre(): Promise<void> {
  centres.fill(0);
  for (let point = 0; point < labels.length; point++) {
    for (let axis = 0; axis < 3; axis++) centres[4 * labels[point] + axis] += points[3 * point + axis];
    centres[4 * labels[point] + 3]++;
  }
  await comm.allReduce(centres);
  for (let at = 0; at < centres.length; at++) if (at % 4 < 3) centres[at] /= centres[at | 3];
}

/** Moves each point to the nearest centre, and returns the sum of their squared distances. */
function assign(): number {
  let spread = 0;
  for (let point = 0; point < labels.length; point++) {
    const [x, y, z] = [points[3 * point], points[3 * point + 1], points[3 * point + 2]];
    let least = Infinity;
    for (let at = 0; at < centres.length; at += 4) {
      const distance = (x - centres[at]) ** 2 + (y - centres[at + 1]) ** 2 + (z - centres[at + 2]) ** 2;
      if (distance < least) [least, labels[point]] = [distance, at / 4];
    }
    spread += least;
  }
  return spread;
}

const start = performance.now();
let spread = 0;
for (let round = 0; round < ROUNDS; round++) {
  await recentre();
  spread = await comm.allReduce(assign());
}
const ms = Math.round(performance.now() - start);

const all = await comm.gather(labels, { counts: 'auto' });
if (all) {
  const checksum = all.reduce((sum, label) => (sum * 31 + label) % 1_000_003, 0);
  console.log(JSON.stringify({ ranks: comm.size, flights: all.length, spread, checksum, ms }));
}
