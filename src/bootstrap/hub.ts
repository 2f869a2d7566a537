import { runsOf } from '../errors/ranks.js';
import { type Gate, openLocalGate } from '../sockets/gate.js';
import { isLoopback, plainAddress } from '../sockets/interfaces.js';
import { encodeMessage, type Wire } from '../sockets/wire.js';
import { type Hello, type Meeting, type Message, type Report, rivalry } from './message.js';

/** The ranks that wait are told who is missing once an exchange has been still for this long, */
const STILL_MS = 50;
/** or, since each is told, for this long for each rank. */
const STILL_MS_PER_RANK = 0.25;

/** Where a job's ranks meet. It runs in rank 0, and answers each exchange once every rank has sent its part. */
export class Hub {
  readonly #size: number;
  readonly #admitting = new AbortController();
  readonly #wires = new Set<Wire<Message>>();
  readonly #members = new Map<number, { wire: Wire<Message>; hello: Hello }>();
  readonly #parts = new Map<number, unknown>();
  readonly #reached = new Set<string>();
  readonly #still: NodeJS.Timeout;
  #gate: Gate | undefined;
  #error: Report | undefined;

  constructor(size: number) {
    this.#size = size;
    this.#still = setTimeout(() => this.#tellMissing(), Math.max(STILL_MS, size * STILL_MS_PER_RANK)).unref();
  }

  /** Aborts once every rank has come, or the hub has closed. Its ways in then free their names for the next meeting. */
  get admitting(): AbortSignal {
    return this.#admitting.signal;
  }

  /** Who the exchange is waiting for, if one has begun. */
  get missing(): number[] | undefined {
    if (this.#parts.size === 0) return undefined;
    return Array.from({ length: this.#size }, (_, rank) => rank).filter((rank) => !this.#parts.has(rank));
  }

  /** Lets in the ranks of this machine. False if another process is rank 0 here. */
  async listen({ place, secret }: Meeting['id'], log?: (text: string) => void): Promise<boolean> {
    this.#gate = await openLocalGate<Message>(place, { secret, log }, (wire) => this.serve(wire));
    if (this.admitting.aborted) this.#gate?.close();
    return this.#gate !== undefined;
  }

  /** Tells every rank of an error, unless they have had one. */
  fail(error: Report | undefined): void {
    if (this.#error) return;
    this.#error = error;
    this.#broadcast({ error });
  }

  close(): void {
    clearTimeout(this.#still);
    this.#stopAdmitting();
    for (const { socket } of this.#wires) socket.destroySoon();
  }

  /** Takes over a wire that has proved the secret. `greeting` is its first message, if that has been read. */
  async serve(wire: Wire<Message>, greeting?: Hello): Promise<void> {
    this.#wires.add(wire);
    let hello = greeting;
    try {
      hello ??= (await wire.receive()).hello as Hello;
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
      this.#wires.delete(wire);
      wire.socket.destroySoon();
    }
  }

  #admit(wire: Wire<Message>, hello: Hello): void {
    const { rank, size, who } = hello;
    const rival = this.#members.get(rank);
    if (size !== this.#size) {
      const message = `Rank ${rank} (${who}) says that the job has ${size} ranks, but rank 0 says ${this.#size}`;
      this.fail({ code: 'InvalidUsage', message, ranks: [rank] });
    } else if (rival) {
      this.fail(rivalry(rival.hello, hello));
    }
    if (this.#error) return wire.send({ error: this.#error });
    this.#members.set(rank, { wire, hello });
    wire.send({ welcome: true });
    const address = plainAddress(wire.socket.localAddress ?? '');
    if (address && !isLoopback(address)) this.#reached.add(address);
    if (this.#members.size === size) this.#stopAdmitting();
  }

  #stopAdmitting(): void {
    this.#gate?.close();
    this.#admitting.abort();
  }

  #contribute(rank: number, part: unknown): void {
    if (this.#error) return;
    this.#parts.set(rank, part);
    if (this.#parts.size < this.#size) return void this.#still.refresh();
    const parts = Array.from({ length: this.#size }, (_, member) => this.#parts.get(member));
    this.#parts.clear();
    try {
      this.#broadcast({ parts, reached: [...this.#reached] });
    } catch (error) {
      const message = `The ranks have too much to exchange. ${(error as Error).message}`;
      this.fail({ code: 'InvalidUsage', message, ranks: [] });
    }
  }

  #tellMissing(): void {
    const { missing } = this;
    if (missing) this.#broadcast({ missing: runsOf(missing) });
  }

  #broadcast(message: Message): void {
    const frame = encodeMessage(message);
    for (const { wire } of this.#members.values()) wire.write(frame);
  }
}
