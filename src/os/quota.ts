import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

/** A limit on the processor time of a control group. */
export interface Quota {
  /** Equal for processes that share it. */
  readonly group: string;
  readonly cores: number;
}

function wordsOf(path: string): string[] {
  try {
    return readFileSync(path, 'utf8').trim().split(/[ \n]/);
  } catch {
    return [];
  }
}

/** Version 2 has both numbers in one file, and `max` for none; version 1 has two files, and -1. */
function coresOf(group: string): number {
  const [quota, period] = ['cpu.max', 'cpu.cfs_quota_us', 'cpu.cfs_period_us'].flatMap((name) =>
    wordsOf(join(group, name)),
  );
  return Number(quota) > 0 ? Number(quota) / Number(period) : Infinity;
}

/** The lowest quota of this process's control group and those above it. */
export function findQuota(root = '/sys/fs/cgroup', membership = '/proc/self/cgroup'): Quota | undefined {
  let lowest: Quota | undefined;
  for (const line of wordsOf(membership)) {
    const [, controllers, path] = /^\d+:([^:]*):(\/.*)/.exec(line) ?? [];
    if (!path || (controllers !== '' && !controllers.split(',').includes('cpu'))) continue;
    // In a container the path may be the host's, of which only the end is mounted.
    for (let level = path, above = ''; level !== above; above = level, level = dirname(level)) {
      const cores = coresOf(join(root, controllers, level));
      if (cores < (lowest?.cores ?? Infinity)) lowest = { group: level, cores };
    }
  }
  return lowest;
}
