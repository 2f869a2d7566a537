// The file is a JSON array, complete after every write, to which several threads may add. Each holds a shared lock for
// as long as it lives, so the first to come knows that it may start afresh.
import { closeSync, constants, fstatSync, ftruncateSync, openSync, readSync, statSync, writeSync } from 'node:fs';
import { Lock, tryLock } from '../../os/file-lock.js';
import { type Batch, banner, now, type Outlet, SEPARATOR, warn } from './events.js';

const HEAD = '[\n{"ph":"M","pid":0,"tid":0,"name":"process_name","args":{"name":"tsccl"}}';
const TAIL = '\n]\n';
/** Viewers cannot open much more. */
const MAX_BYTES = 2 ** 30;
const PAGE_BYTES = 4096;
/** The bytes that are locked. */
const [IN_USE, WRITING] = [0, 1];
const LOCK_TRIES = 5000;

const pause = new Int32Array(new SharedArrayBuffer(4));

/** A write that a kill cuts short ends at the end of a page, so no event crosses one. */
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
  readonly #fd: number;
  #stopped = false;

  constructor(path: string) {
    this.path = path;
    // A pipe or a device could not be reopened by the next keeper, and opening one may have effects of its own.
    if (statSync(path, { throwIfNoEntry: false })?.isFile() === false) throw new Error('it is not a regular file');
    const fd = openSync(path, constants.O_RDWR | constants.O_CREAT);
    this.#fd = fd;
    this.identity = identityOf(path);
    try {
      this.#alone(() => {
        const isFirst = tryLock(fd, IN_USE, Lock.Exclusive);
        tryLock(fd, IN_USE, Lock.Shared);
        if (!isFirst) return;
        ftruncateSync(fd);
        this.#write(HEAD + TAIL, 0);
      });
    } catch (error) {
      closeSync(fd);
      throw error;
    }
  }

  deliver({ text }: Batch): void {
    if (this.#stopped || text === '') return;
    try {
      this.#alone(() => this.#add(text));
    } catch (error) {
      this.#stopped = true;
      warn(`cannot write to ${this.path}, so later calls are left out: ${(error as Error).message}`);
    }
  }

  close(): void {
    this.#stopped = true;
    closeSync(this.#fd);
  }

  #add(text: string): void {
    const end = this.#endOfEvents();
    this.#stopped = end + text.length > this.limit;
    const full = `${this.path} has reached its limit of ${this.limit / 2 ** 20} MiB, so later calls are left out`;
    if (this.#stopped) warn(full);
    try {
      this.#write(paged((this.#stopped ? banner(now(this), full) : text) + TAIL, end), end);
    } catch (error) {
      ftruncateSync(this.#fd, end + TAIL.length);
      this.#write(TAIL, end);
      throw error;
    }
  }

  #write(text: string, position: number): void {
    if (writeSync(this.#fd, text, position, 'latin1') < text.length) throw new Error('there is no room');
  }

  /** A writer that was killed in the middle of a write has left no tail. */
  #endOfEvents(): number {
    const { size } = fstatSync(this.#fd);
    const last = Buffer.alloc(TAIL.length);
    readSync(this.#fd, last, 0, last.length, Math.max(size - last.length, 0));
    return last.toString() === TAIL ? size - TAIL.length : size;
  }

  #alone(action: () => void): void {
    // Tries are counted, and not time, which also passes while the whole job is suspended.
    for (let tries = 0; !tryLock(this.#fd, WRITING, Lock.Exclusive); tries++) {
      if (tries === LOCK_TRIES) throw new Error('another process keeps it locked');
      Atomics.wait(pause, 0, 0, 1);
    }
    try {
      action();
    } finally {
      tryLock(this.#fd, WRITING, Lock.None);
    }
  }
}
