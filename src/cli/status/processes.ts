// Finds this user's processes that hold tsccl's memory files. The kernel shows those to nobody else but root.
import { readdirSync, readFileSync, readlinkSync, statSync } from 'node:fs';
import { REGION_SPACING } from '../../transports/region.js';

export interface Process {
  readonly pid: number;
  /** How its threads' status pages name it, which is by its pid in its own namespace. */
  readonly key: string;
  readonly stopped: boolean;
  /** Paths that open the status pages which it holds, by inode. */
  readonly pages: ReadonlyMap<string, string>;
  readonly regions: readonly RegionFile[];
}

export interface RegionFile {
  /** The same in every process that maps it. */
  readonly key: string;
  readonly path: string;
  readonly offset: bigint;
}

/** Processes end and close files while they are looked at, and some may not be looked at. */
export function unlessGone<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch (error) {
    if (['ENOENT', 'ESRCH', 'EACCES', 'EPERM'].includes((error as NodeJS.ErrnoException).code ?? '')) return undefined;
    throw error;
  }
}

export function ownerOf(pid: number): number | undefined {
  return unlessGone(() => statSync(`/proc/${pid}`).uid);
}

/** Whether a path under /proc leads to a memory file of tsccl's with this label. */
export function leadsTo(path: string, label: 'job' | 'status'): boolean {
  return unlessGone(() => readlinkSync(path)) === `/memfd:tsccl-${label} (deleted)`;
}

function byInode(paths: readonly string[]): Map<string, string> {
  return new Map(paths.map((path) => [String(unlessGone(() => statSync(path, { bigint: true }).ino)), path]));
}

function inspect(pid: number): Process | undefined {
  const paths = readdirSync(`/proc/${pid}/fd`).map((fd) => `/proc/${pid}/fd/${fd}`);
  const pages = byInode(paths.filter((path) => leadsTo(path, 'status')));
  if (pages.size === 0) return undefined;
  const files = byInode(paths.filter((path) => leadsTo(path, 'job')));
  const mappings = readFileSync(`/proc/${pid}/maps`, 'utf8').matchAll(/ (\w+) \S+ (\d+) +\/memfd:tsccl-job /g);
  const regions = [...mappings].flatMap(([, start, inode]) => {
    const [path, offset] = [files.get(inode), BigInt(`0x${start}`)];
    return path && offset % REGION_SPACING === 0n ? { key: `${inode} ${offset}`, path, offset } : [];
  });
  const status = readFileSync(`/proc/${pid}/status`, 'utf8');
  const key = `${/^NSpid:.*\b(\d+)$/m.exec(status)?.[1] ?? pid} ${readlinkSync(`/proc/${pid}/ns/pid`)}`;
  return { pid, key, stopped: /^State:\s+[Tt]/m.test(status), pages, regions };
}

export function ownProcesses(): Process[] {
  const pids = readdirSync('/proc').map(Number).filter(Number.isInteger);
  return pids.flatMap((pid) => (ownerOf(pid) === process.geteuid?.() && unlessGone(() => inspect(pid))) || []);
}
