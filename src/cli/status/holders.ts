// Follows a job's waits, from thread to thread and across communicators, to the ranks that wait for nobody.
import { formatRanks } from '../../errors/ranks.js';
import { groupBy } from '../group-by.js';
import type { CommunicatorStatus, JobStatus, RankStatus, WaitStatus } from './report.js';

/** A wait that is younger may not have heard yet which ranks on other nodes have entered. */
const SURVEYED_SECONDS = 0.5;
const MAX_NAMED = 4;

interface Edge {
  readonly comm: CommunicatorStatus;
  readonly waiter: RankStatus;
  readonly seconds: number;
  readonly rank: number;
  /** Unless it is on another machine. */
  readonly awaited: RankStatus | undefined;
}

export function labelOf({ id, name }: CommunicatorStatus): string {
  return name === null ? id : `"${name}"`;
}

function edgesOf(comm: CommunicatorStatus): Edge[] {
  const byRank = new Map(comm.ranks.map((status) => [status.rank, status]));
  // Once all have entered a collective, only a rank that cannot run holds it up.
  const halted = comm.ranks.filter(({ state }) => state === 'stopped' || state === 'dead').map(({ rank }) => rank);
  const from = (waiter: RankStatus, { on, seconds }: WaitStatus) =>
    (on.length > 0 ? on : halted)
      .map((rank) => ({ comm, waiter, seconds, rank, awaited: byRank.get(rank) }))
      .filter(({ awaited }) => awaited || seconds >= SURVEYED_SECONDS);
  const waiters = comm.ranks.filter(({ state }) => state === 'waiting');
  return waiters.flatMap((waiter) => waiter.waits.flatMap((wait) => from(waiter, wait)));
}

function longest(edges: readonly Edge[]): string {
  return `${edges.reduce((most, { seconds }) => Math.max(most, seconds), 0).toFixed(1)} s`;
}

/** "rank 2 (pid 123, stopped); ranks 4-7 (on another machine)". */
function nameHolders(ends: readonly Edge[], of: (comm: CommunicatorStatus) => string): string {
  const names = groupBy(ends, ({ comm, awaited }) => `${comm.id} ${awaited?.state}`).map((group) => {
    const [{ comm, awaited }] = group;
    const pid = group.length === 1 && awaited?.pid ? `pid ${awaited.pid}, ` : '';
    const state = awaited?.state ?? 'on another machine';
    return `${formatRanks(group.map(({ rank }) => rank))}${of(comm)} (${pid}${state})`;
  });
  return [...names.slice(0, MAX_NAMED), ...(names.length > MAX_NAMED ? ['others'] : [])].join('; ');
}

/** @param isStuck Whether a thread has found that none of its calls can go on by itself. */
export function findHolders(
  communicators: readonly CommunicatorStatus[],
  isStuck: (thread: number) => boolean,
): Pick<JobStatus, 'holdingUp' | 'summary'> {
  const edges = communicators.flatMap(edgesOf);
  const waiting = new Set(edges.map(({ waiter }) => waiter.thread));
  // A rank whose thread waits for some other rank only passes the wait on.
  const passesOn = ({ awaited, waiter }: Edge) =>
    (awaited?.state === 'waiting' || awaited?.state === 'running') &&
    waiting.has(awaited.thread) &&
    (awaited.thread !== waiter.thread || awaited.waits.length > 0);
  const distinct = (some: Edge[]) => [...new Map(some.map((edge) => [`${edge.comm.id} ${edge.rank}`, edge])).values()];
  const holders = (some: Edge[]) => some.map(({ comm, rank }) => ({ communicator: comm.id, rank }));
  const of = (comm: CommunicatorStatus) => (communicators.length > 1 ? ` of ${labelOf(comm)}` : '');

  const ends = distinct(edges.filter((edge) => !passesOn(edge)));
  if (ends.length > 0) {
    return { holdingUp: holders(ends), summary: `Held up for ${longest(edges)} by ${nameHolders(ends, of)}.` };
  }
  if (edges.length > 0 && [...waiting].every((thread) => isStuck(thread as number))) {
    return { holdingUp: holders(distinct(edges)), summary: `Ranks have waited on each other for ${longest(edges)}.` };
  }
  return { holdingUp: [], summary: 'No rank is holding the others up.' };
}
