import { readdirSync, readFileSync } from 'node:fs';
import { Session } from 'node:inspector/promises';
import { isMainThread } from 'node:worker_threads';
import { collectGarbage, descriptors, sharedBytes, sharedMappings } from '../test/support/kit.js';

/** Milliseconds on a clock that all processes share. */
export const now = () => Number(process.hrtime.bigint()) / 1e6;

/** How far each may rise and still be flat: it varies with what a round last did, and with what is still closing. */
const SLACK = { 'shared MiB': 4, 'shared mappings': 4, descriptors: 4, threads: 1 };
/** These also rise while V8 compiles the code and sizes its heap, so only a run that outlasts that can judge them. */
const SLACK_ONCE_WARM = { 'RSS MiB': 24, 'heap MiB': 1, mappings: 40 };
const WARM_OPERATIONS = 40_000;
/** With fewer samples nothing is said about leaks. */
const MIN_SAMPLES = 9;

/**
 * Has every worker of this process collect its garbage soon, which only the main thread can ask for. A network thread
 * otherwise goes a hundred rounds without, and that looks like a leak.
 */
export async function collectInWorkers() {
  const inspector = new Session();
  inspector.connect();
  const message = JSON.stringify({ id: 1, method: 'HeapProfiler.collectGarbage' });
  inspector.on('NodeWorker.attachedToWorker', ({ params: { sessionId } }) => {
    inspector.post('NodeWorker.sendMessageToWorker', { sessionId, message }).catch(() => {});
  });
  await inspector.post('NodeWorker.enable', { waitForDebuggerOnStart: false });
  setTimeout(() => inspector.disconnect(), 500).unref();
}

export function measure() {
  collectGarbage();
  if (isMainThread) void collectInWorkers();
  const { rss, heapUsed } = process.memoryUsage();
  return {
    'RSS MiB': rss / 2 ** 20,
    'heap MiB': heapUsed / 2 ** 20,
    'shared MiB': (sharedBytes('job') + sharedBytes('heap')) / 2 ** 20,
    mappings: readFileSync('/proc/self/maps', 'latin1').split('\n').length - 1,
    'shared mappings': sharedMappings(),
    descriptors: descriptors().length,
    threads: readdirSync('/proc/self/task').length,
  };
}

export function quantile(values, share) {
  return values.toSorted((a, b) => a - b)[Math.floor((values.length - 1) * share)];
}

/** For each measure, its level in each third of a run. The first is the warm-up. */
export function trendsOf(samples, operations) {
  if (samples.length < MIN_SAMPLES) return [];
  const third = samples.length / 3;
  return Object.entries({ ...SLACK, ...(operations >= WARM_OPERATIONS && SLACK_ONCE_WARM) }).map(([what, slack]) => {
    const values = samples.map((sample) => sample[what]);
    const levels = [0, 1, 2].map((part) => quantile(values.slice(part * third, (part + 1) * third), 0.25));
    return { what, levels, flat: levels[2] - levels[1] <= slack };
  });
}
