import { readlinkSync } from 'node:fs';
import { hostname } from 'node:os';
import { BOOT, type Settings } from '../config/settings.js';
import { usableCores } from '../os/cores.js';
import { Neighbour } from '../transports/neighbour.js';

/** Where a rank runs. */
export interface Place {
  readonly host: string;
  readonly pid: number;
  readonly thread: number;
  readonly cores: readonly number[];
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
