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

async function open(path: string): Promise<TraceFile> {
  try {
    const file = new TraceFile(path);
    await file.ready.catch((error) => {
      file.close();
      throw error;
    });
    return file;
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
  readonly #files = new Map<string, Promise<TraceFile>>();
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
  async lead(machine: string): Promise<Home | null> {
    if (!this.#file && this.#away) return null;
    this.#file = await this.#open(this.#file?.path ?? this.#path);
    return { path: this.#file.path, machine, identity: this.#file.identity };
  }

  /** Opens the leader's file if that is within reach, and says whether it is. */
  async follow(machine: string, home: Home | null): Promise<boolean> {
    const near = home?.machine === machine && identityOf(home.path) === home.identity;
    const file = near ? await this.#open(home.path).catch(() => undefined) : undefined;
    this.#file = file ?? this.#file;
    this.#away = true;
    return file !== undefined;
  }

  /** Where a route's own collector writes: the file, or an older route to it. */
  outletFor(route: Route): TraceFile | Route | undefined {
    return this.#file ?? [...this.routes].find((older) => older.id < route.id);
  }

  /** The last resort: a file for the ranks of this machine. It has another name, since the folder may be shared. */
  async sideFile(offset: number): Promise<TraceFile> {
    const path = `${this.#path}.${hostname()}`;
    const isNew = !this.#files.has(path);
    const file = await this.#open(path);
    if (!isNew) return file;
    file.offset = offset;
    warn(`no rank that can write ${this.#path} is left, so the rest of this machine's calls go to ${path}`);
    return file;
  }

  async close(): Promise<void> {
    for (const file of this.#files.values()) (await file.catch(() => undefined))?.close();
  }

  /** A file that has been moved or deleted since the last `init` is made again. */
  #open(path: string): Promise<TraceFile> {
    const reopen = (earlier?: TraceFile) => {
      if (earlier && earlier.identity === identityOf(path)) return earlier;
      earlier?.close();
      return open(path);
    };
    const file = this.#files.get(path)?.then(reopen, () => reopen()) ?? reopen();
    this.#files.set(path, Promise.resolve(file));
    return Promise.resolve(file);
  }
}
