// Runs a group of rows, on one job of each library.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { paired, ratioToFastest, sample } from './compare.js';
import { Job } from './job.js';
import { confined, PROCESSES, THREADS } from './libraries.js';
import { bytesOf, makeTask } from './task.js';

/** The turns for which ours must have had nothing to compile: the first time that they make a call, and later. */
const CALM_TURNS = { first: 5, later: 2 };
/** A longer call may be queued, which is other code. */
const LONG_BYTES = 2 ** 17;

/** A library that found its way to shared memory would make the comparison meaningless. */
async function checkUsesLoopback(job, transport, ranks) {
  const carried = () => Number(readFileSync('/sys/class/net/lo/statistics/tx_bytes', 'utf8'));
  const [before, bytes] = [carried(), 2 ** 22];
  await job.check('plain/sync', makeTask({ operation: 'allReduce', ranks, bytes }));
  const nodes = transport === 'tcp' ? ranks : 2;
  if (carried() - before < 2 * (nodes - 1) * bytes) throw new Error(`${job.name} did not keep to TCP`);
}

function contendersOf({ task, variants, reference }, entrants, seen) {
  const jobOf = (library) => entrants.find(({ name }) => name === library.name).job;
  const ours = (name, variant, ownTask) => {
    const key = [name, task.operation, task.type, task.operator, bytesOf(task) > LONG_BYTES].join();
    const isCold = !seen.has(key);
    const turns = isCold ? CALM_TURNS.first : CALM_TURNS.later;
    seen.add(key);
    const where =
      variant === 'threads' ? { job: jobOf(THREADS), variant: 'plain/sync' } : { job: jobOf(PROCESSES), variant };
    return { name, ...where, task: ownTask, compiles: true, turns, isCold };
  };
  const others = entrants.filter(({ isPeer, isFloor }) => isPeer || (isFloor && !reference));
  return [
    ...variants.map((variant) => ours(variant, variant, task)),
    ...(reference ? variants.map((variant) => ours(`${variant} of`, reference.variant(variant), reference.task)) : []),
    ...others.map((other) => ({ ...other, variant: 'default', task, turns: 1 })),
  ];
}

function resultOf({ part, transport, task, variants, reference }, entrants, samples) {
  const table = (names, value) => Object.fromEntries(names.map((name) => [name, value(name)]));
  const sampled = (test) =>
    entrants.filter((entrant) => test(entrant) && samples[entrant.name]).map(({ name }) => name);
  const peers = table(
    sampled(({ isPeer }) => isPeer),
    (name) => samples[name],
  );
  const share = (name) => paired(samples[`${name} of`], samples[name], (other, own) => other / own);
  const { blocks, ...call } = task;
  return {
    part,
    transport,
    ...call,
    bytes: bytesOf(task),
    peers,
    floor: samples[sampled(({ isFloor }) => isFloor)[0]],
    tsccl: table(variants, (name) => samples[name]),
    ratios:
      Object.keys(peers).length > 0
        ? table(variants, (name) => ratioToFastest(samples[name], Object.values(peers)))
        : undefined,
    reference: reference && { name: reference.name, ratios: table(variants, share) },
  };
}

/** Yields each row's result. Notes each library's version in `versions`. */
export async function* race({ transport, ranks, rows }, others, { rounds, turnMs, scratch }, versions) {
  const threaded = rows.some(({ variants }) => variants.includes('threads'));
  const entrants = [PROCESSES, ...(threaded ? [THREADS] : []), ...others]
    .filter(({ suits }) => suits?.(transport, ranks) ?? true)
    .map((library) => ({ ...library, job: new Job() }));
  try {
    for (const [index, entrant] of entrants.entries()) {
      const { job, name, isPeer } = entrant;
      await job.start(confined(entrant, transport), ranks, join(scratch, `${transport}.${ranks}.${index}`));
      if (transport !== 'shm') await checkUsesLoopback(job, transport, ranks);
      if (isPeer) versions[name.split('/')[0]] = job.version;
    }
    const seen = new Set();
    for (const row of rows) {
      // The headline's figures are quoted one by one, so they get longer turns.
      const turn = row.part === 'allreduce' ? 3 * turnMs : turnMs;
      yield resultOf(row, entrants, await sample(contendersOf(row, entrants, seen), { rounds, turnMs: turn }));
    }
  } finally {
    await Promise.all(entrants.map(({ job }) => job.stop()));
  }
}
