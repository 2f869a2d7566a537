import type { Socket } from 'node:net';
import { type Gate, openLocalGate } from '../sockets/gate.js';
import type { Wire } from '../sockets/wire.js';
import type { Job } from './job.js';
import type { Message } from './message.js';

/** The ranks that wait are told who is missing once an exchange has been still for this long. */
const STILL_MS = 50;

type Hello = NonNullable<Message['hello']>;

/** Where a job's ranks meet. It runs in rank 0, and answers each exchange once every rank has sent its part. */
export class Hub {
  readonly #job: Job;
  readonly #gate: Promise<Gate | undefined>;
  readonly #sockets = new Set<Socket>();
  readonly #members = new Map<number, { wire: Wire<Message>; who: string }>();
  readonly #parts = new Map<number, unknown>();
  readonly #still = setTimeout(() => this.#tellMissing(), STILL_MS).unref();
  #error: Message['error'];

  constructor(job: Job) {
    this.#job = job;
    // If the name is taken, so is rank 0: this rank then joins that hub, which reports the two of them.
    this.#gate = openLocalGate<Message>(job.id.place, job.id, (wire) => this.#serve(wire)).catch(() => undefined);
  }

  /** Tells every rank of an error, unless they have had one. */
  fail(error: Message['error']): void {
    if (this.#error) return;
    this.#error = error;
    this.#broadcast({ error });
  }

  close(): void {
    clearTimeout(this.#still);
    this.#gate.then((gate) => gate?.close());
    for (const socket of this.#sockets) socket.destroySoon();
  }

  async #serve(wire: Wire<Message>): Promise<void> {
    const { socket } = wire;
    this.#sockets.add(socket);
    let hello: Hello | undefined;
    try {
      hello = (await wire.receive()).hello as Hello;
      this.#admit(wire, hello);
      for (;;) {
        const { part, error } = await wire.receive();
        if (part) this.#contribute(hello.rank, part[0]);
        else this.fail(error);
      }
    } catch {
      if (hello)
        this.fail({ code: 'RemoteError', message: `Rank ${hello.rank} (${hello.who}) has gone`, ranks: [hello.rank] });
    } finally {
      this.#sockets.delete(socket);
      socket.destroySoon();
    }
  }

  #admit(wire: Wire<Message>, { rank, size, who }: Hello): void {
    const rival = this.#members.get(rank);
    if (size !== this.#job.size) {
      const message = `Rank ${rank} (${who}) says that the job has ${size} ranks, but rank 0 says ${this.#job.size}`;
      this.fail({ code: 'InvalidUsage', message, ranks: [rank] });
    } else if (rival) {
      const message = `Both ${rival.who} and ${who} claim rank ${rank}; give each rank to one process`;
      this.fail({ code: 'InvalidUsage', message, ranks: [rank] });
    }
    if (this.#error) return wire.send({ error: this.#error });
    this.#members.set(rank, { wire, who });
    // Freeing the name now lets the same ranks meet there again.
    if (this.#members.size === size) this.#gate.then((gate) => gate?.close());
  }

  #contribute(rank: number, part: unknown): void {
    if (this.#error) return;
    this.#parts.set(rank, part);
    if (this.#parts.size < this.#job.size) return void this.#still.refresh();
    this.#broadcast({ parts: this.#ranks().map((member) => this.#parts.get(member)) });
    this.#parts.clear();
  }

  #tellMissing(): void {
    if (this.#parts.size > 0) this.#broadcast({ missing: this.#ranks().filter((rank) => !this.#parts.has(rank)) });
  }

  #ranks(): number[] {
    return Array.from({ length: this.#job.size }, (_, rank) => rank);
  }

  #broadcast(message: Message): void {
    for (const { wire } of this.#members.values()) wire.send(message);
  }
}
