import { hostname } from 'node:os';
import { setTimeout as delay } from 'node:timers/promises';
import { type MeetingSettings, readMeetingSettings } from '../config/settings.js';
import { CollectiveError } from '../errors/collective-error.js';
import { formatRanks } from '../errors/ranks.js';
import { chooseAddresses } from '../sockets/interfaces.js';
import { type ReachError, reachLocal } from '../sockets/reach.js';
import type { Wire } from '../sockets/wire.js';
import { Hub } from './hub.js';
import type { Job } from './job.js';
import type { Message } from './message.js';

/** What bounds a wait for the other ranks. */
export interface Limits {
  /** In ms, from `since` (by `performance.now()`) or else from the call. */
  readonly timeout: number;
  readonly since?: number;
  readonly signal?: AbortSignal;
  /** Called once if the wait is long, with who is missing. */
  readonly warn?: (message: string) => void;
}

export const WARN_AFTER_MS = 30_000;
const MAX_TIMER_MS = 2 ** 31 - 1;
const MAX_RETRY_MS = 50;

/** A rank's connection to the others for exchanging a little JSON. Only those who know the job's secret get one. */
export class Rendezvous {
  readonly #job: Job;
  readonly #settings: MeetingSettings;
  readonly #closing = new AbortController();
  #hub: Hub | undefined;
  #wire: Wire<Message> | undefined;
  #missing: number[] | undefined;
  #closed = false;

  private constructor(job: Job, settings: MeetingSettings) {
    this.#job = job;
    this.#settings = settings;
  }

  /** The job's secret, the same on every rank. */
  get secret(): string {
    return this.#job.id.secret;
  }

  /** Where other machines can reach this rank, best first. Valid after the first exchange. */
  addresses(): string[] {
    return chooseAddresses(this.#settings.network);
  }

  /**
   * Reaches rank 0, which may come later. The other ranks are known to be there after the first exchange.
   * @param ready What must come first, such as this thread's earlier meetings in the same place.
   */
  static async join(
    job: Job,
    limits: Limits,
    ready?: Promise<unknown>,
    settings = readMeetingSettings(),
  ): Promise<Rendezvous> {
    const rendezvous = new Rendezvous(job, settings);
    await rendezvous.#within(limits, rendezvous.#connect(ready));
    return rendezvous;
  }

  /** Every rank's value, in rank order. One exchange at a time; any failure closes the rendezvous for all. */
  allGather<T>(value: T, limits: Limits): Promise<T[]> {
    return this.#within(limits, this.#exchange(value));
  }

  /** Leaves. With an error, the ranks that are still waiting get that instead of finding this one gone. */
  close(error?: CollectiveError): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#closing.abort();
    if (error) {
      const report = { code: error.code, message: error.message, ranks: error.ranks };
      if (report.ranks.length === 0) {
        const { rank } = this.#job;
        Object.assign(report, { code: 'RemoteError', message: `Rank ${rank} failed: ${error.message}`, ranks: [rank] });
      }
      this.#wire?.send({ error: report });
      this.#hub?.fail(report);
    }
    this.#wire?.socket.destroySoon();
    this.#hub?.close();
  }

  async #connect(ready: Promise<unknown> | undefined): Promise<void> {
    const { id, rank, size } = this.#job;
    await ready;
    if (rank === 0 && !this.#closed) this.#hub = new Hub(this.#job);
    this.#missing = [0];
    for (let pause = 1; !this.#closed; pause = Math.min(pause * 1.1, MAX_RETRY_MS)) {
      try {
        this.#wire = await reachLocal(id.place, id.secret, this.#closing.signal);
        return this.#wire.send({ hello: { rank, size, who: `pid ${process.pid} on ${hostname()}` } });
      } catch (error) {
        if ((error as ReachError).denied) {
          throw new CollectiveError('InvalidUsage', 'Rank 0 has another secret; give every rank the same id');
        }
      }
      await delay(pause);
    }
  }

  async #exchange<T>(value: T): Promise<T[]> {
    const wire = this.#wire as Wire<Message>;
    this.#missing = undefined;
    wire.send({ part: [value] });
    for (;;) {
      const { parts, missing, error } = await wire.receive().catch((cause) => {
        throw new CollectiveError('RemoteError', 'Rank 0 has gone', { ranks: [0], cause });
      });
      if (parts) return parts as T[];
      if (error) throw new CollectiveError(error.code, error.message, { ranks: error.ranks });
      this.#missing = missing;
    }
  }

  async #within<T>({ timeout, since = performance.now(), signal, warn }: Limits, work: Promise<T>): Promise<T> {
    const absent = () => (this.#missing ? formatRanks(this.#missing) : 'the other ranks');
    const timers: NodeJS.Timeout[] = [];
    const after = (ms: number, action: () => void) => {
      const left = since + ms - performance.now();
      if (timeout !== Infinity) timers.push(setTimeout(action, Math.min(Math.max(left, 0), MAX_TIMER_MS)));
    };
    let abort = () => {};
    const interrupted = new Promise<never>((_, reject) => {
      abort = () => reject(new CollectiveError('Aborted', 'Joining the job was aborted', { cause: signal?.reason }));
      if (signal?.aborted) abort();
      signal?.addEventListener('abort', abort);
      if (warn && performance.now() - since < WARN_AFTER_MS) {
        after(WARN_AFTER_MS, () => warn(`Still waiting for ${absent()} to join`));
      }
      after(timeout, () => {
        const message = `Gave up after ${timeout} ms waiting for ${absent()} to join; start them, or raise \`timeout\``;
        reject(new CollectiveError('Timeout', message, { ranks: this.#missing }));
      });
    });
    try {
      return await Promise.race([interrupted, work]);
    } catch (error) {
      this.close(error as CollectiveError);
      throw error;
    } finally {
      for (const timer of timers) clearTimeout(timer);
      signal?.removeEventListener('abort', abort);
    }
  }
}
