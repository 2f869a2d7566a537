import { readMeetingSettings } from '../config/settings.js';
import { CollectiveError } from '../errors/collective-error.js';
import { formatRanks, ranksIn } from '../errors/ranks.js';
import { Subsystem } from '../log/logger.js';
import { chooseAddresses, formatAddress, interfaceOf, isLoopback, plainAddress } from '../sockets/interfaces.js';
import type { Wire } from '../sockets/wire.js';
import { Hub } from './hub.js';
import { errorOf, type Meeting, type Message } from './message.js';
import { digest } from './route.js';
import { Search } from './search.js';
import type { Job, Surroundings } from './seat.js';
import { formatId, type JobId, newPlace } from './unique-id.js';

/** What bounds a wait for the other ranks. */
export interface Limits {
  /** In ms, from `since` (by `performance.now()`) or else from the call. */
  readonly timeout: number;
  readonly since?: number;
  readonly signal?: AbortSignal;
  /** Ends the wait with its reason, which the other ranks then get too. */
  readonly doom?: AbortSignal;
  /** Called once if the wait is long, with who is missing. */
  readonly warn?: (message: string) => void;
}

export const WARN_AFTER_MS = 30_000;
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** A rank's connection to the others for exchanging a little JSON. Only those who know the job's secret get one. */
export class Rendezvous {
  readonly #job: Job;
  readonly #surroundings: Surroundings;
  /** Aborts when this rank has no more to do for the ranks to meet. */
  readonly #meeting = new AbortController();
  #id: JobId | undefined;
  #hub: Hub | undefined;
  #search: Search | undefined;
  #wire: Wire<Message> | undefined;
  #missing: Message['missing'];
  /** This machine's addresses that have carried the job's traffic. */
  #proven: string[] = [];
  #addresses: string[] | undefined;
  #closed = false;

  private constructor(job: Job, surroundings: Surroundings) {
    this.#job = job;
    this.#surroundings = surroundings;
  }

  /**
   * Reaches rank 0, which may come later. The other ranks are known to be there after the first exchange.
   * @param ready What must come first, such as this thread's earlier meetings in the same place.
   */
  static async join(
    job: Job,
    limits: Limits,
    ready?: Promise<unknown>,
    surroundings: Surroundings = readMeetingSettings(),
  ): Promise<Rendezvous> {
    const rendezvous = new Rendezvous(job, surroundings);
    await rendezvous.within(limits, rendezvous.#connect(ready));
    return rendezvous;
  }

  /** The job's secret, the same on every rank. */
  get secret(): string {
    return (this.#id as JobId).secret;
  }

  /** Where other machines can reach this rank, best first. Valid after the first exchange. */
  addresses(): string[] {
    const { network, log } = this.#surroundings;
    if (!this.#addresses) {
      this.#addresses = chooseAddresses(network, this.#proven);
      const listed = this.#addresses.map((address, index) => `[${index}]${interfaceOf(address)}:${address}`);
      log?.info(Subsystem.INIT | Subsystem.NET, `NET/Socket : Using ${listed.join(' ')}`);
    }
    return this.#addresses;
  }

  /** An id for a new job of these same ranks, which opens no more to the network than this one. */
  newId(): string {
    return formatId({ ...(this.#id as JobId), place: newPlace() });
  }

  /** Every rank's value, in rank order. One exchange at a time; any failure closes the rendezvous for all. */
  allGather<T>(value: T, limits: Limits): Promise<T[]> {
    return this.within(limits, this.#exchange(value));
  }

  /** Waits for something that is part of joining. Any failure closes the rendezvous for all. */
  async within<T>({ timeout, since = performance.now(), signal, doom, warn }: Limits, work: Promise<T>): Promise<T> {
    const missing = () => this.#hub?.missing ?? (this.#missing && ranksIn(this.#missing));
    const absent = () => (missing() ? formatRanks(missing() as number[]) : 'the other ranks');
    const account = () => this.#search?.account ?? '';
    // What is waited for may not keep the thread alive.
    const timers = [setInterval(() => {}, MAX_TIMER_MS)];
    const after = (ms: number, action: () => void) => {
      const left = since + ms - performance.now();
      if (timeout !== Infinity) timers.push(setTimeout(action, Math.min(Math.max(left, 0), MAX_TIMER_MS)));
    };
    let abort = () => {};
    let perish = () => {};
    const interrupted = new Promise<never>((_, reject) => {
      abort = () => reject(new CollectiveError('Aborted', 'Joining the job was aborted', { cause: signal?.reason }));
      if (signal?.aborted) abort();
      signal?.addEventListener('abort', abort);
      perish = () => reject(doom?.reason);
      if (doom?.aborted) perish();
      doom?.addEventListener('abort', perish);
      if (warn && performance.now() - since < WARN_AFTER_MS) {
        after(WARN_AFTER_MS, () => warn(`Still waiting for ${absent()} to join${account()}`));
      }
      after(timeout, () => {
        const message = `Gave up after ${timeout} ms waiting for ${absent()} to join; start them, or raise \`timeout\``;
        reject(new CollectiveError('Timeout', message + account(), { ranks: missing() }));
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
      doom?.removeEventListener('abort', perish);
    }
  }

  /** Leaves. With an error, the ranks that are still waiting get that instead of finding this one gone. */
  close(error?: CollectiveError): void {
    if (this.#closed) return;
    this.#closed = true;
    if (error) {
      const report = { code: error.code, message: error.message, ranks: error.ranks };
      if (report.ranks.length === 0) {
        const { rank } = this.#job;
        Object.assign(report, { code: 'RemoteError', message: `Rank ${rank} failed: ${error.message}`, ranks: [rank] });
      }
      (this.#wire ?? this.#search?.greeting)?.send({ error: report });
      this.#hub?.fail(report);
    }
    this.#meeting.abort();
    this.#wire?.socket.destroySoon();
    this.#hub?.close();
  }

  async #connect(ready: Promise<unknown> | undefined): Promise<void> {
    const { rank, size, launcher, topic } = this.#job;
    const { signal } = this.#meeting;
    await ready;
    signal.throwIfAborted();
    if (launcher) this.#log(`rank ${rank} of ${size}, started by ${launcher}`);
    const { id: given } = this.#job;
    const id = typeof given === 'function' ? await given(this.#surroundings, signal) : given;
    signal.throwIfAborted();
    this.#id = topic ? { ...id, place: digest(id.place, topic) } : id;
    const meeting = { id: this.#id, rank, size };
    await this.#open(meeting);

    this.#missing = [[0, 0]];
    this.#search = new Search(meeting, signal);
    this.#wire = await this.#search.hub();
    const { socket } = this.#wire;
    if (this.#closed) socket.destroy();
    if (!socket.localAddress || !socket.remoteAddress) return;
    const own = plainAddress(socket.localAddress);
    if (!isLoopback(own)) this.#proven = [own];
    this.#log(`reached rank 0 at ${formatAddress(socket.remoteAddress, socket.remotePort as number)} from ${own}`);
  }

  /** Opens what this rank must for the others to find the hub. */
  async #open(meeting: Meeting): Promise<void> {
    const { id, rank, size } = meeting;
    if (rank === 0) {
      this.#hub = new Hub(size);
      // If the name is taken, so is rank 0: this rank then joins that hub, which reports the two of them.
      if (!(await this.#hub.listen(id, (text) => this.#surroundings.log?.warn(text)))) return;
    }
    if (!id.route || (rank > 0 && !id.route.roaming)) return;
    const { openEntrance } = await import('./entrance.js');
    const opening = openEntrance(meeting, this.#hub, this.#surroundings, this.#hub?.admitting ?? this.#meeting.signal);
    // The door of an id is needed only if the ranks turn out to be on several machines.
    if (!id.route.roaming) return opening;
    opening.catch(({ code, message }) => this.#hub?.fail({ code, message: `Rank 0 failed: ${message}`, ranks: [0] }));
  }

  async #exchange<T>(value: T): Promise<T[]> {
    const wire = this.#wire as Wire<Message>;
    this.#missing = undefined;
    wire.send({ part: [value] });
    for (;;) {
      const {
        parts,
        reached = [],
        missing,
        error,
      } = await wire.receive().catch((cause) => {
        throw new CollectiveError('RemoteError', 'Rank 0 has gone', { ranks: [0], cause });
      });
      if (error) throw errorOf(error);
      this.#missing = missing;
      if (!parts) continue;
      this.#meeting.abort();
      if (this.#proven.length === 0) this.#proven = reached;
      return parts as T[];
    }
  }

  #log(text: string): void {
    this.#surroundings.log?.info(Subsystem.INIT | Subsystem.BOOTSTRAP, `Bootstrap: ${text}`);
  }
}
