// Compares tsccl's all-reduce with Open MPI, MPICH and Gloo. Run it with --help for the options.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { cpus, tmpdir } from 'node:os';
import { join } from 'node:path';
import { ratioToFastest, sample } from './compare.js';
import { CORES } from './cores.js';
import { Job } from './job.js';
import { bareSocket, confined, FLOOR, PEER_NAMES, peerLibraries, tscclLibrary } from './libraries.js';
import { parseOptions, USAGE } from './options.js';
import { heading, row, summary } from './report.js';

const VARIANTS = { shm: ['alloc/sync', 'plain/sync', 'plain/promise'], tcp: ['plain/sync', 'plain/promise'] };
const PEER_WARM_UP_MS = 100;
const JIT_WARM_UP_MS = 250;

/** Ranks that share a core take turns to compile, and the first size has the most to compile. */
function jitWarmUp(ranks, isFirst) {
  return JIT_WARM_UP_MS * Math.ceil(ranks / CORES.length) * (isFirst ? 4 : 1);
}

/** Runs `body` with a job of `ranks` ranks of each library. */
async function withJobs(libraries, { transport, ranks }, scratch, body) {
  const jobs = libraries.map(() => new Job());
  try {
    for (const [i, job] of jobs.entries()) {
      await job.start(confined(libraries[i], transport), ranks, join(scratch, `${transport}.${ranks}.${i}`));
      if (transport === 'tcp') await checkUsesLoopback(job, ranks);
    }
    await body(jobs);
  } finally {
    await Promise.all(jobs.map((job) => job.stop()));
  }
}

/** A library that found its way to shared memory would make the comparison meaningless. */
async function checkUsesLoopback(job, ranks) {
  const carried = () => Number(readFileSync('/sys/class/net/lo/statistics/tx_bytes', 'utf8'));
  const [before, bytes] = [carried(), 2 ** 22];
  await job.check({ variant: 'plain/sync', bytes, inPlace: false });
  if (carried() - before < 2 * (ranks - 1) * bytes) throw new Error(`${job.name} did not keep to TCP`);
}

async function compareAt({ transport, ranks }, bytes, [ourJob, ...otherJobs], options) {
  const variants = VARIANTS[transport];
  const warmUpMs = jitWarmUp(ranks, bytes === options.sizes[0]);
  const contenders = [
    ...otherJobs.map((job) => ({ name: job.name, job, variant: 'default', warmUpMs: PEER_WARM_UP_MS })),
    ...variants.map((variant) => ({ name: variant, job: ourJob, variant, warmUpMs })),
  ];
  const samples = await sample(contenders, { ...options, bytes });
  const table = (names, value) => Object.fromEntries(names.map((name) => [name, value(samples[name])]));
  const { [FLOOR]: floor, ...peers } = Object.fromEntries(otherJobs.map(({ name }) => [name, samples[name]]));
  return {
    transport,
    ranks,
    bytes,
    peers,
    floor,
    tsccl: table(variants, (times) => times),
    ratios: table(variants, (times) => ratioToFastest(times, Object.values(peers))),
  };
}

async function run(options, scratch) {
  const { rounds, inPlace } = options;
  const peers = peerLibraries(options.only, options.peers, scratch);
  const tsccl = await tscclLibrary();
  const machine = { cpu: cpus()[0].model, cores: CORES, node: process.version };
  const record = { machine, rounds, inPlace, versions: {}, results: [] };
  const save = () => options.json && writeFileSync(options.json, `${JSON.stringify(record, null, 2)}\n`);
  save();

  console.log(`float32 sum all-reduce, ${inPlace ? 'in place' : 'out of place'}, input rewritten before each call`);
  console.log(`${machine.cpu}, ${CORES.length} cores, Node ${machine.node}`);
  console.log(`Median µs a call over ${rounds} rounds; x is the fastest peer's time over ours, paired by round.`);
  if (options.only.includes('gloo') && !inPlace) console.log('Gloo runs in place: PyTorch has no other form.');
  const omitted = PEER_NAMES.filter((name) => !options.only.includes(name));
  if (omitted.length > 0) console.log(`Left out: ${omitted.join(', ')}`);

  for (const setting of options.cases) {
    const { transport, ranks } = setting;
    const others = transport === 'tcp' ? [...peers, bareSocket(scratch)] : peers;
    await withJobs([tsccl, ...others], setting, scratch, async (jobs) => {
      for (const { name, version } of jobs) record.versions[name.split('/')[0]] = version;
      const names = others.map(({ name }) => name);
      console.log(`\n${ranks} ranks over ${transport}\n${heading(names, VARIANTS[transport])}`);
      for (const bytes of options.sizes) {
        const result = await compareAt(setting, bytes, jobs, options);
        record.results.push(result);
        console.log(row(result));
        save();
      }
    });
  }

  const versions = Object.entries(record.versions).map((entry) => entry.join(' '));
  console.log(['', ...summary(record.results), '', versions.join(', ')].join('\n'));
}

const scratch = mkdtempSync(join(tmpdir(), 'tsccl-bench-'));
process.on('exit', () => rmSync(scratch, { recursive: true, force: true }));
// Exiting closes the sockets, which ends every job.
process.on('SIGINT', () => process.exit(130)).on('SIGTERM', () => process.exit(143));
try {
  const options = parseOptions(process.argv.slice(2));
  if (options.help) console.log(USAGE);
  else await run(options, scratch);
} catch (error) {
  console.error(`bench: ${error.message}`);
  process.exitCode = 1;
}
