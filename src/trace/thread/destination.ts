// What a thread knows of one value of TSCCL_TRACE. That outlasts each `init`, so the next one adds to the same file.
import { hostname } from 'node:os';
import { Access } from './access.js';
import { warn } from './events.js';
import { identityOf, TraceFile } from './file.js';
import type { Route } from './route.js';

/** The file, as the rank that leads an `init` has it. */
export interface Home {
  readonly path: string;
  readonly machine: string;
  readonly identity: string | undefined;
}

function open(path: string): TraceFile {
  try {
    return new TraceFile(path);
  } catch (error) {
    const reason = (error as Error).message;
    throw new Error(`TSCCL_TRACE names ${path}, which ${hostname()} cannot write (${reason}); give another path`);
  }
}

export class Destination {
  /** Those that lead to a keeper elsewhere. */
  readonly routes = new Set<Route>();
  readonly #path: string;
  /** Every file that it has opened, by path. */
  readonly #files = new Map<string, TraceFile>();
  #file: TraceFile | undefined;
  #away = false;

  constructor(path: string) {
    this.#path = path;
  }

  get access(): Access {
    if (this.#file) return Access.File;
    return this.routes.size > 0 ? Access.Route : this.#away ? Access.Away : Access.None;
  }

  /** Opens the file, unless it is known to be on another machine. */
  lead(machine: string): Home | null {
    if (!this.#file && this.#away) return null;
    this.#file = this.#open(this.#file?.path ?? this.#path);
    return { path: this.#file.path, machine, identity: this.#file.identity };
  }

  /** Opens the leader's file if that is within reach, and says whether it is. */
  follow(machine: string, home: Home | null): boolean {
    this.#away = true;
    if (home?.machine !== machine || identityOf(home.path) !== home.identity) return false;
    try {
      this.#file = this.#open(home.path);
      return true;
    } catch {
      // It is another user's, and this rank can send its calls to one that may write it.
      return false;
    }
  }

  /** Where a route's own collector writes: the file, or an older route to it. */
  outletFor(route: Route): TraceFile | Route | undefined {
    return this.#file ?? [...this.routes].find((older) => older.id < route.id);
  }

  /** The last resort: a file for the ranks of this machine. It has another name, since the folder may be shared. */
  sideFile(offset: number): TraceFile {
    const path = `${this.#path}.${hostname()}`;
    const isNew = !this.#files.has(path);
    const file = this.#open(path);
    if (!isNew) return file;
    file.offset = offset;
    warn(`no rank that can write ${this.#path} is left, so the rest of this machine's calls go to ${path}`);
    return file;
  }

  close(): void {
    for (const file of this.#files.values()) file.close();
    this.#files.clear();
  }

  /** A file that has been moved or deleted since the last `init` is made again. */
  #open(path: string): TraceFile {
    const earlier = this.#files.get(path);
    if (earlier && earlier.identity === identityOf(path)) return earlier;
    const file = open(path);
    earlier?.close();
    this.#files.set(path, file);
    return file;
  }
}
