import type { Socket } from 'node:net';
import { challenge } from './handshake.js';
import { Wire } from './wire.js';

/** A connection that has not proved itself by then is dropped. A real peer calls again. */
const HANDSHAKE_MS = 5000;
/** Beyond these the oldest is dropped, so that silent strangers cannot keep a newcomer out. */
export const MAX_UNPROVEN = 512;
const LOG_EVERY_MS = 10_000;

export interface GuardOptions {
  readonly secret: string;
  /** How many real peers may call at once, if that is many. They get room of their own, so as not to drop each other. */
  readonly callers?: number;
  /** Told of strangers, at most once in 10 s. */
  log?(text: string): void;
}

/** Has connections prove the secret before anything else is read from them. */
export class Guard<M> {
  readonly #options: GuardOptions;
  readonly #onProven: (wire: Wire<M>) => void;
  /** Oldest first. */
  readonly #unproven = new Set<Socket>();
  #dropped = 0;
  #loggedAt = -Infinity;

  constructor(options: GuardOptions, onProven: (wire: Wire<M>) => void) {
    this.#options = options;
    this.#onProven = onProven;
  }

  /** Takes over a connection that has just been accepted. */
  async examine(socket: Socket): Promise<void> {
    const { secret, callers = 0, log } = this.#options;
    const from = socket.remoteAddress ?? 'this machine';
    const wire = new Wire<M>(socket);
    this.#unproven.add(socket);
    if (this.#unproven.size > MAX_UNPROVEN + callers) this.#drop(this.#unproven.values().next().value as Socket);
    const deadline = setTimeout(() => socket.destroy(), HANDSHAKE_MS).unref();
    const proven = await challenge(wire, secret).catch(() => false);
    clearTimeout(deadline);
    if (proven && this.#unproven.delete(socket)) return this.#onProven(wire);
    this.#drop(socket);
    this.#dropped++;
    if (performance.now() - this.#loggedAt < LOG_EVERY_MS) return;
    this.#loggedAt = performance.now();
    log?.(`Dropped a connection from ${from} that did not prove the job's secret (${this.#dropped} so far)`);
  }

  /** Drops the connections that have not proved themselves. */
  close(): void {
    this.#loggedAt = Infinity;
    for (const socket of this.#unproven) this.#drop(socket);
  }

  #drop(socket: Socket): void {
    this.#unproven.delete(socket);
    socket.destroy();
  }
}
