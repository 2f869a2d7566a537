import { readdirSync, readFileSync } from 'node:fs';

/** The cores that a process may run on. */
export function coresOf(pid) {
  const [, list] = /^Cpus_allowed_list:\s*(.*)$/m.exec(readFileSync(`/proc/${pid}/status`, 'utf8'));
  return list.split(',').flatMap((range) => {
    const [first, last = first] = range.split('-').map(Number);
    return Array.from({ length: last - first + 1 }, (_, i) => first + i);
  });
}

/** Whether any thread of a process wants a core. */
export function isRunning(pid) {
  const stateOf = (thread) => readFileSync(`/proc/${pid}/task/${thread}/stat`, 'utf8');
  return readdirSync(`/proc/${pid}/task`).some((thread) => /\) R /.test(stateOf(thread)));
}

export const CORES = coresOf('self');

/** The core that a rank of any library is pinned to. */
export function coreOf(rank) {
  return CORES[rank % CORES.length];
}
