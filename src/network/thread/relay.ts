// Spreads notices to every rank, and watches a few of them. Each rank connects to the next one that is still there,
// which keeps them all joined whoever leaves, and to its parent in a binary tree, which keeps the paths short.
import { setTimeout as delay } from 'node:timers/promises';
import { descriptorOf, type Wire } from '../../sockets/wire.js';
import { Left } from '../../transports/layout.js';
import type { Notice } from '../notices.js';
import { Board } from './board.js';
import { watchForSilence } from './heartbeats.js';
import { isOwnFault, type Reach, type Talk } from './talk.js';

/** A rank that has stopped listening may have said goodbye by another way, which gets this long to arrive. */
const GOODBYE_MS = 500;
/** How long a rank that is leaving waits for others to confirm that they have its notices. */
const CONFIRM_MS = 500;

interface Line {
  readonly rank: number;
  readonly wire: Wire<Talk>;
  readonly unsent: Notice[];
  readonly pinged: { readonly at: number; resolve(): void }[];
}

export class Relay {
  readonly board = new Board();
  readonly #rank: number;
  readonly #size: number;
  readonly #reach: Reach;
  readonly #heartbeatTimeout: number;
  readonly #onNotice: (notice: Notice) => void;
  readonly #lines = new Set<Line>();
  readonly #dialling = new Map<number, Promise<void>>();
  readonly #missing = new Set<number>();
  readonly #closing = new AbortController();
  #serial = 0;

  constructor(rank: number, size: number, reach: Reach, heartbeatTimeout: number, onNotice: (notice: Notice) => void) {
    this.#rank = rank;
    this.#size = size;
    this.#reach = reach;
    this.#heartbeatTimeout = heartbeatTimeout;
    this.#onNotice = onNotice;
  }

  /** Makes the connections that are lacking. It rejects if one cannot be made. */
  async mend(): Promise<void> {
    const wanted = [this.#rank + 1, ...(this.#rank > 0 ? [(this.#rank - 1) >> 1] : [])].map((from) =>
      this.#first(from),
    );
    const lacking = wanted.filter((rank) => rank !== this.#rank && !this.#lineTo(rank));
    for (const rank of lacking) if (!this.#dialling.has(rank)) this.#dialling.set(rank, this.#dial(rank));
    await Promise.all(lacking.map((rank) => this.#dialling.get(rank)));
  }

  post(content: Omit<Notice, 'from' | 'serial'>): void {
    this.#spread({ from: this.#rank, serial: ++this.#serial, ...content });
  }

  /** Resolves once the connected ranks have all that was posted, and what they had then has come here. */
  async confirm(): Promise<void> {
    await Promise.race([this.#pingAll(), delay(CONFIRM_MS)]);
  }

  /** Leaves the job, once a rank that is staying has everything. */
  async close(): Promise<void> {
    this.post({ fate: { rank: this.#rank, left: Left.Closed } });
    await Promise.race([this.#handOver(), delay(CONFIRM_MS)]);
    this.#closing.abort();
    for (const line of this.#lines) {
      this.#flush(line);
      line.wire.socket.destroySoon();
    }
  }

  /** Relays on a connection until it closes. */
  async serve(wire: Wire<Talk>, rank: number): Promise<void> {
    const line: Line = { rank, wire, unsent: [], pinged: [] };
    let heard = false;
    let silent = false;
    const unwatch = watchForSilence(descriptorOf(wire), this.#heartbeatTimeout, () => {
      silent = true;
      wire.socket.destroy();
    });
    wire.socket.once('close', unwatch);
    this.#lines.add(line);
    wire.send({ notices: this.board.all() });
    try {
      for (; !this.#closing.signal.aborted; heard = true) this.#hear(line, await wire.receive());
    } catch {
      // A rank that was leaving said so in its first message.
      if (heard || silent) this.#declare(rank, silent ? Left.Silent : Left.Vanished);
      else this.#miss(rank, Left.Missing);
    } finally {
      this.#lines.delete(line);
      wire.socket.destroySoon();
      for (const { resolve } of line.pinged) resolve();
      this.#mendQuietly();
    }
  }

  #hear(line: Line, { notices = [], ping, pong }: Talk): void {
    for (const notice of notices) this.#spread(notice, line);
    if (pong) line.pinged.shift()?.resolve();
    if (!ping) return;
    this.#flush(line);
    line.wire.send({ pong: true });
  }

  #spread(notice: Notice, source?: Line): void {
    if (!this.board.add(notice)) return;
    for (const line of this.#lines) {
      if (line !== source && line.unsent.push(notice) === 1) setImmediate(() => this.#flush(line));
    }
    this.#onNotice(notice);
    if (notice.fate) setImmediate(() => this.#mendQuietly());
  }

  #flush({ wire, unsent }: Line): void {
    if (unsent.length > 0) wire.send({ notices: unsent.splice(0) });
  }

  #pingAll(): Promise<unknown> {
    return Promise.all(
      [...this.#lines].map((line) => {
        this.#flush(line);
        const at = performance.now();
        // A rank that is stopped is waited for only once.
        if (at - (line.pinged[0]?.at ?? at) >= CONFIRM_MS / 2) return undefined;
        line.wire.send({ ping: true });
        return new Promise<void>((resolve) => line.pinged.push({ at, resolve }));
      }),
    );
  }

  /** A rank that answers a ping without having said that it is leaving will pass on all that came before the ping. */
  async #handOver(): Promise<void> {
    for (let heir = -1; heir !== this.#first(this.#rank + 1) && !this.#closing.signal.aborted; ) {
      heir = this.#first(this.#rank + 1);
      await this.mend().catch(() => {});
      await this.#pingAll();
    }
  }

  /** The first rank from this one on that is still there, if it comes before our own. */
  #first(from: number): number {
    let rank = from % this.#size;
    while (rank !== this.#rank && (this.board.isGone(rank) || this.#missing.has(rank))) rank = (rank + 1) % this.#size;
    return rank;
  }

  #lineTo(rank: number): Line | undefined {
    return [...this.#lines].find((line) => line.rank === rank);
  }

  #mendQuietly(): void {
    if (!this.#closing.signal.aborted) this.mend().catch(() => this.#mendQuietly());
  }

  async #dial(rank: number): Promise<void> {
    try {
      const wire = await this.#reach(rank, this.#closing.signal);
      wire.send({ relay: this.#rank });
      void this.serve(wire, rank);
    } catch (error) {
      if (isOwnFault(error)) await delay(GOODBYE_MS);
      else this.#miss(rank, (error as { refused?: boolean }).refused ? Left.Missing : Left.Silent);
      throw new Error(`rank ${rank}: ${(error as Error).message}`);
    } finally {
      this.#dialling.delete(rank);
    }
  }

  #miss(rank: number, left: Left): void {
    this.#missing.add(rank);
    setTimeout(() => this.#declare(rank, left), GOODBYE_MS);
  }

  /** A rank that is leaving may not have heard every goodbye, so it accuses nobody. */
  #declare(rank: number, left: Left): void {
    if (this.board.isGone(this.#rank)) this.#missing.add(rank);
    else if (!this.board.isGone(rank)) this.post({ fate: { rank, left } });
  }
}
