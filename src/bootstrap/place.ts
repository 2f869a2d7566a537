import { readlinkSync } from 'node:fs';
import { hostname } from 'node:os';
import { BOOT, type Settings } from '../config/settings.js';
import { usableCores } from '../os/cores.js';
import { findQuota, type Quota } from '../os/quota.js';
import { Neighbour } from '../transports/neighbour.js';

/** Where a rank runs. */
export interface Place {
  readonly host: string;
  readonly pid: number;
  readonly thread: number;
  readonly cores: readonly number[];
  readonly quota: Quota | undefined;
  /** Equal under one kernel, and within one of its network namespaces. */
  readonly machine: string;
  readonly namespace: string;
  readonly hostId: string;
}

export function placeOf({ hostId }: Settings): Place {
  return {
    host: hostname(),
    pid: process.pid,
    thread: Neighbour.self.id,
    cores: usableCores(),
    quota: findQuota(),
    machine: BOOT,
    namespace: `${BOOT} ${readlinkSync('/proc/self/ns/net')}`,
    hostId,
  };
}

/** For each machine, the job's threads for each core that any of them may use. */
export function crowdingOf(places: readonly Place[]): Map<string, number> {
  const machines = new Map<string, { threads: Set<number>; cores: Set<number> }>();
  for (const { machine, thread, cores } of places) {
    const load = machines.get(machine) ?? { threads: new Set(), cores: new Set() };
    machines.set(machine, load);
    load.threads.add(thread);
    for (const core of cores) load.cores.add(core);
  }
  return new Map([...machines].map(([machine, { threads, cores }]) => [machine, threads.size / cores.size]));
}

/** For each rank, the job's threads for each core of the quota that it shares with them; 0 if it has none. */
export function rationingOf(places: readonly Place[]): number[] {
  const keys = places.map(({ namespace, quota }) => quota && `${namespace} ${quota.group}`);
  const threads = new Map<unknown, Set<number>>();
  for (const [rank, key] of keys.entries()) threads.set(key, (threads.get(key) ?? new Set()).add(places[rank].thread));
  return places.map(({ quota }, rank) => (quota ? (threads.get(keys[rank])?.size ?? 1) / quota.cores : 0));
}
