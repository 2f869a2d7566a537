// Follows what threads are waiting for, from thread to thread.
import { createHash } from 'node:crypto';
import type { Wait, Waits } from '../transports/waits.js';

/** Gives the thread of a job's rank and what that last published, or nothing if this thread is not in that job. */
export type LookUp = (job: number, rank: number) => { thread: number; waits: Waits | undefined } | undefined;

/** Threads that are all stuck, and that nobody else could help. */
export interface Knot {
  readonly threads: ReadonlyMap<number, Waits>;
  /** Equal for threads that see the same ones in the same state. */
  readonly digest: string;
  readonly forGood: boolean;
}

const MAX_LINES = 8;

/** A send whose receive is waiting too is only slow. */
function hasMatch(waits: readonly Wait[]): boolean {
  const routes = (sends: boolean) =>
    waits.flatMap(({ comm, message }) => (message?.sends === sends ? { comm, ...message } : []));
  const open = new Set(routes(false).map(({ comm, from, to }) => `${comm} ${from} ${to}`));
  return routes(true).some(({ comm, from, to }) => open.has(`${comm} ${from} ${to}`) || open.has(`${comm} any ${to}`));
}

export function findKnot(thread: number, own: Waits, lookUp: LookUp): Knot | undefined {
  const threads = new Map([[thread, own]]);
  const followed = new Set<string>();
  for (const { waits, stuck } of threads.values()) {
    if (!stuck) return undefined;
    for (const { job, helpers } of waits) {
      if (helpers.length === 0) return undefined;
      for (const [first, last] of helpers.filter((run) => !followed.has(`${job} ${run}`))) {
        followed.add(`${job} ${[first, last]}`);
        for (let rank = first; rank <= last; rank++) {
          const found = lookUp(job, rank);
          if (!found?.waits) return undefined;
          if (!threads.has(found.thread)) threads.set(found.thread, found.waits);
        }
      }
    }
  }
  const all = [...threads.values()];
  if (hasMatch(all.flatMap(({ waits }) => waits))) return undefined;
  const states = [...threads].map(([id, { serial }]) => `${id}:${serial}`).sort();
  const digest = createHash('sha1').update(states.join()).digest('base64');
  return { threads, digest, forGood: all.every(({ stuck }) => stuck === 'forGood') };
}

export function waitsIn({ threads }: Knot): Wait[] {
  return [...threads.values()].flatMap(({ waits }) => waits).sort((a, b) => a.rank - b.rank);
}

/** "  rank 0 waits on rank 1, in a send of 8 × float32 to rank 1", a line for each. */
export function describeKnot(knot: Knot): string {
  const waits = waitsIn(knot);
  // Of many ranks in one call, the first stands for the rest.
  const distinct = [
    ...new Map(waits.toReversed().map((wait) => [`${wait.comm} ${wait.call} ${wait.on}`, wait])).values(),
  ];
  const shown = waits.length <= MAX_LINES ? waits : distinct.toReversed().slice(0, MAX_LINES);
  const lines = shown.map(({ rank, on, call }) => `  rank ${rank} waits on ${on}, in ${call}`);
  return [...lines, ...(shown.length < waits.length ? [`  and ${waits.length - shown.length} more`] : [])].join('\n');
}
