// Puts regions together into communicators, and those into jobs.
import { ranksIn } from '../../errors/ranks.js';
import { commIdOf } from '../../health/nameplate.js';
import { Left } from '../../transports/layout.js';
import { groupBy } from '../group-by.js';
import { findHolders } from './holders.js';
import { type Page, readPage, readRegion, type Seat } from './memory.js';
import type { Process } from './processes.js';
import type { CommunicatorStatus, JobStatus, RankStatus, Report, State } from './report.js';

interface Thread extends Page {
  readonly host: Process | undefined;
}

type Threads = ReadonlyMap<number, Thread>;

/** Reads each thing through the first process that still has it. */
function readOnce<S, T>(sources: readonly (readonly [string, S])[], read: (source: S) => T | undefined): T[] {
  const found = new Map<string, T>();
  for (const [key, source] of sources) {
    const value = found.get(key) ?? read(source);
    if (value) found.set(key, value);
  }
  return [...found.values()];
}

function stateOf({ left }: Seat, thread: Thread | undefined, waiting: boolean): State {
  if (left === Left.Closed) return 'closed';
  if (left !== Left.No || !thread?.alive) return 'dead';
  if (thread.host?.stopped) return 'stopped';
  return waiting ? 'waiting' : 'running';
}

function rankOf(seat: Seat, threads: Threads): RankStatus {
  const thread = threads.get(seat.thread);
  const all = thread?.waits?.waits ?? [];
  const posted = all.filter(({ comm, rank }) => comm === seat.comm && rank === seat.rank);
  const state = stateOf(seat, thread, posted.length > 0 || all.some(({ comm }) => comm !== seat.comm));
  const waits = (state === 'closed' || state === 'dead' ? [] : posted).map(({ call, lacks, since }) => ({
    call,
    on: ranksIn(lacks),
    since: new Date(since).toISOString(),
    seconds: Math.max(0, Date.now() - since) / 1000,
  }));
  return {
    rank: seat.rank,
    pid: thread?.host?.pid ?? seat.pid,
    thread: seat.thread,
    state,
    position: seat.position,
    lastMessage: seat.lastMessage ?? null,
    waits,
    recentCalls: seat.calls,
  };
}

function unseen(rank: number): RankStatus {
  const unknown = { position: null, lastMessage: null, waits: [], recentCalls: [] };
  return { rank, pid: null, thread: null, state: 'unseen', ...unknown };
}

function communicatorOf(seats: readonly Seat[], threads: Threads): CommunicatorStatus {
  const [{ comm, size, here }] = seats;
  const byRank = new Map(seats.map((seat) => [seat.rank, rankOf(seat, threads)]));
  for (const rank of ranksIn(here)) if (!byRank.has(rank)) byRank.set(rank, unseen(rank));
  return {
    id: commIdOf(comm),
    name: seats.find(({ name }) => name !== undefined)?.name ?? null,
    size,
    ranks: [...byRank.values()].sort((a, b) => a.rank - b.rank),
    elsewhere: ranksIn([[0, size - 1]]).filter((rank) => !byRank.has(rank)),
    failure: seats.find(({ verdict }) => verdict)?.verdict ?? null,
  };
}

/** Calls of `init` that have a thread in common are one job. */
function intoJobs(seats: readonly Seat[]): Seat[][] {
  const merged = new Map<number, number>();
  const rootOf = (job: number): number => (merged.has(job) ? rootOf(merged.get(job) as number) : job);
  for (const [first, ...others] of groupBy(seats, ({ thread }) => thread)) {
    for (const { job } of others) if (rootOf(job) !== rootOf(first.job)) merged.set(rootOf(job), rootOf(first.job));
  }
  return groupBy(seats, ({ job }) => rootOf(job));
}

function jobOf(seats: readonly Seat[], threads: Threads): JobStatus {
  const communicators = groupBy(seats, ({ comm }) => comm).map((members) => communicatorOf(members, threads));
  const pids = new Set(communicators.flatMap(({ ranks }) => ranks.flatMap(({ pid }) => pid ?? [])));
  const isStuck = (thread: number) => threads.get(thread)?.waits?.stuck !== undefined;
  return { pids: [...pids].sort((a, b) => a - b), communicators, ...findHolders(communicators, isStuck) };
}

export function gather(processes: readonly Process[]): Report {
  const regions = processes.flatMap((process) => process.regions.map((region) => [region.key, region] as const));
  const seats = readOnce(regions, readRegion)
    .flat()
    .sort((a, b) => a.since - b.since);
  const hosts = new Map(processes.map((process) => [process.key, process]));
  const pages = readOnce(
    processes.flatMap((process) => [...process.pages]),
    readPage,
  );
  const threads = new Map(pages.map((page) => [page.thread, { ...page, host: hosts.get(page.process) }]));
  return {
    jobs: intoJobs(seats).map((job) => jobOf(job, threads)),
    unjoined: processes.filter(({ regions }) => regions.length === 0).map(({ pid }) => pid),
  };
}
