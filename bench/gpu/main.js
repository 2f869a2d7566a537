// Times collectives on one GPU against NCCL. docs/gpu.md describes the method.
import { parseArgs } from 'node:util';
import { launch } from 'tsccl';

const { values: flags } = parseArgs({
  options: {
    nccl: { type: 'string' },
    ranks: { type: 'string', default: '2,4,8' },
    dtypes: { type: 'string', default: 'float32,bfloat16' },
    collectives: { type: 'string', default: 'allReduce,allGather,reduceScatter' },
  },
});
if (!flags.nccl) throw new Error('Give --nccl the path of libnccl.so, of release 2.30 or later');

const run = (file, ranks, ...args) => launch(new URL(file, import.meta.url), { ranks, args, prefix: false });

// NCCL reads its settings once in a process, so each count of ranks has one.
const summary = [];
for (const size of flags.ranks.split(',')) summary.push(...(await run('sweep.js', 1, Number(size), { ...flags }))[0]);
console.log("\nFor each way: the ratios' geometric mean, the lowest, and the share of the copy's bandwidth at 256 MiB");
console.log(summary.join('\n'));

console.log('\nMicroseconds for an all-reduce of 16 bytes between two processes');
for (const [name, config] of Object.entries({ 'by default': {}, 'over IPC': { algorithm: 'DDA' } })) {
  const [{ queued, blocking }] = await run('two-processes.js', 2, config);
  console.log(`${name}: ${queued.toFixed(0)} when queued, ${blocking.toFixed(0)} when blocking`);
}
