import type { CollectiveError } from '../errors/collective-error.js';
import { type Logger, Subsystem } from '../log/logger.js';
import type { Left } from '../transports/layout.js';
import type { Waits } from '../transports/waits.js';
import { ask, type Listener, listeners, tell } from './channel.js';
import type { News } from './notices.js';
import type { Outpost } from './outpost.js';
import type { Station, StationOptions } from './thread/station.js';

type Method = keyof Station;

let stations = 0;

/** An endpoint's way to the ranks on other nodes: the calling thread's side of its station. */
export class Network implements Listener {
  /** The communicators that span nodes, by id. */
  readonly outposts = new Map<number, Outpost>();
  /** How ranks have left the job. */
  readonly fates = new Map<number, Left>();
  /** What the threads of ranks on other nodes last said that they were stuck in. */
  readonly waits = new Map<number, Waits>();
  /** Resolves with the port that this rank listens on. */
  readonly port: Promise<number>;
  readonly #station = ++stations;
  readonly #log: Logger;

  constructor(options: StationOptions, log: Logger) {
    this.#log = log;
    listeners.set(this.#station, this);
    this.port = ask({ station: this.#station, options, method: 'listen', args: [] }, true) as Promise<number>;
  }

  tell<M extends Method>(method: M, ...args: Parameters<Station[M]>): void {
    tell({ station: this.#station, method, args });
  }

  /** The caller awaits this, so it keeps the process alive. */
  async ask<M extends Method>(method: M, ...args: Parameters<Station[M]>): Promise<void> {
    await ask({ station: this.#station, method, args }, true);
  }

  /** Only the exit of this thread waits for this. It resolves even if the network thread has failed. */
  async finish<M extends Method>(method: M, ...args: Parameters<Station[M]>): Promise<void> {
    await ask({ station: this.#station, method, args }, false).catch(() => {});
  }

  hear({ notice, unreachable, log }: News): void {
    if (log) this.#log.info(Subsystem.INIT | Subsystem.NET, log);
    if (unreachable) this.outposts.get(unreachable.comm)?.unreachable.set(unreachable.peer, unreachable);
    if (notice?.report) this.outposts.get(notice.report.comm)?.hearReport(notice.from, notice.report);
    if (notice?.waits) this.waits.set(notice.from, notice.waits);
    if (!notice?.fate) return;
    this.fates.set(notice.fate.rank, notice.fate.left);
    for (const outpost of this.outposts.values()) outpost.hearFate(notice.fate.rank, notice.fate.left);
  }

  crashed({ code, message }: CollectiveError): void {
    for (const outpost of this.outposts.values()) outpost.onVerdict({ code, message, ranks: [] });
  }

  close(): void {
    listeners.delete(this.#station);
    void this.finish('close');
  }
}
