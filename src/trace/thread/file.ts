// The file is a JSON array to which several threads may append. Each holds a shared lock, so the first to come knows
// that it may start afresh, and the last to leave that it may close the array. Viewers do not need that bracket.
import { closeSync, fstatSync, ftruncateSync, openSync, readSync, statSync, writeSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { tryLockAlone, tryLockShared } from '../../os/file-lock.js';
import { type Batch, banner, now, type Outlet, SEPARATOR, warn } from './events.js';

const HEAD = '[\n{"ph":"M","pid":0,"tid":0,"name":"process_name","args":{"name":"tsccl"}}';
const TAIL = '\n]\n';
/** Viewers cannot open much more. */
const MAX_BYTES = 2 ** 30;
const PAGE_BYTES = 4096;
const LOCK_PATIENCE_MS = 5000;

/** A write that a kill or a full disk cuts short ends at the end of a page, so no event crosses one. */
function paged(text: string, position: number): string {
  let result = '';
  let start = 0;
  for (let room = PAGE_BYTES - (position % PAGE_BYTES); text.length - start > room; room = PAGE_BYTES) {
    const end = text.lastIndexOf(SEPARATOR, start + room);
    if (end === start && room === PAGE_BYTES) break;
    result += text.slice(start, end).padEnd(room);
    start = end;
  }
  return result + text.slice(start);
}

/** Equal for two paths on one machine that lead to the same file. */
export function identityOf(path: string): string | undefined {
  try {
    const { dev, ino } = statSync(path, { bigint: true });
    return `${dev} ${ino}`;
  } catch {
    return undefined;
  }
}

export class TraceFile implements Outlet {
  readonly path: string;
  readonly identity: string | undefined;
  offset = 0;
  limit = MAX_BYTES;
  /** Resolves once it holds its lock. */
  readonly ready: Promise<void>;
  readonly #fd: number;
  #stopped = false;

  constructor(path: string) {
    this.path = path;
    // A pipe or a device could not be reopened by the next keeper, and opening one may have effects of its own.
    if (statSync(path, { throwIfNoEntry: false })?.isFile() === false) throw new Error('it is not a regular file');
    this.#fd = openSync(path, 'a+');
    this.identity = identityOf(path);
    this.ready = this.#lock();
  }

  deliver({ text }: Batch): void {
    if (this.#stopped || text === '') return;
    try {
      const { size } = fstatSync(this.#fd);
      this.#stopped = size + text.length > this.limit;
      const full = `${this.path} has reached its limit of ${this.limit / 2 ** 20} MiB, so later calls are left out`;
      const pages = paged(this.#stopped ? banner(now(this), full) : text, size);
      if (writeSync(this.#fd, pages, null, 'latin1') < pages.length) throw new Error('there is no room');
      if (this.#stopped) warn(full);
    } catch (error) {
      this.#stopped = true;
      warn(`cannot write to ${this.path}, so later calls are left out: ${(error as Error).message}`);
    }
  }

  close(): void {
    if (tryLockAlone(this.#fd) && !this.#isClosed()) this.#endArray();
    this.#stopped = true;
    closeSync(this.#fd);
  }

  #endArray(): void {
    try {
      writeSync(this.#fd, TAIL);
    } catch {
      // It opens without.
    }
  }

  async #lock(): Promise<void> {
    const fd = this.#fd;
    if (tryLockAlone(fd)) {
      ftruncateSync(fd);
      writeSync(fd, HEAD);
    }
    for (const deadline = performance.now() + LOCK_PATIENCE_MS; !tryLockShared(fd); await delay(1)) {
      if (performance.now() > deadline) throw new Error('another program has locked it');
    }
    // The last writer left just as this one came.
    if (this.#isClosed()) ftruncateSync(fd, fstatSync(fd).size - TAIL.length);
  }

  #isClosed(): boolean {
    const end = Buffer.alloc(TAIL.length);
    readSync(this.#fd, end, 0, end.length, Math.max(fstatSync(this.#fd).size - end.length, 0));
    return end.toString() === TAIL;
  }
}
