import { createHmac, randomBytes, timingSafeEqual } from 'node:crypto';
import type { Socket } from 'node:net';
import type { ErrorCode } from '../errors/collective-error.js';

/** What the ranks and their hub say to each other. */
export interface Message {
  hello?: { rank: number; size: number; who: string };
  /** A rank's part of an exchange, boxed so that it may be undefined; and everybody's. */
  part?: [unknown];
  parts?: unknown[];
  /** Who the exchange is waiting for. */
  missing?: number[];
  error?: { code: ErrorCode; message: string; ranks: readonly number[] };
}

const MAX_MESSAGE_BYTES = 64 * 2 ** 20;
const SOCKET_PATH_BYTES = 108;
const NONCE_BYTES = 32;
const PROOF_BYTES = 32;

export function socketPath(place: string): string {
  // An abstract name leaves no file behind. Node 20 pads a shorter one with zeros, and later releases do not.
  return `\0tsccl-${place}`.padEnd(SOCKET_PATH_BYTES, '-');
}

/** JSON messages over a socket. Reading rejects once the socket has closed and all that came has been read. */
export class Wire {
  readonly socket: Socket;
  #chunks: Buffer[] = [];
  #unread = 0;
  #wake = (): void => {};

  constructor(socket: Socket) {
    this.socket = socket;
    // Errors surface as failed reads.
    socket.on('error', () => {});
    socket.on('close', () => this.#wake());
    socket.on('data', (chunk: Buffer) => {
      this.#chunks.push(chunk);
      this.#unread += chunk.length;
      this.#wake();
    });
    // A failed write would destroy the socket, and with it the other side's unread account of why it left.
    const write = socket._write.bind(socket);
    socket._write = (chunk, encoding, done) => write(chunk, encoding, () => done());
    socket._writev = undefined;
  }

  /** Each side proves that it knows the secret without sending it, the caller first. Says whether the other did. */
  async authenticate(secret: string, side: 'rank' | 'hub'): Promise<boolean> {
    const mine = randomBytes(NONCE_BYTES);
    this.socket.write(mine);
    const theirs = await this.#read(NONCE_BYTES);
    const nonces = Buffer.concat(side === 'rank' ? [mine, theirs] : [theirs, mine]);
    const proof = (prover: string) => createHmac('sha256', secret).update(prover).update(nonces).digest();

    if (side === 'rank') this.socket.write(proof('rank'));
    const proven = timingSafeEqual(await this.#read(PROOF_BYTES), proof(side === 'rank' ? 'hub' : 'rank'));
    if (side === 'hub') this.socket.write(proven ? proof('hub') : Buffer.alloc(PROOF_BYTES));
    return proven;
  }

  send(message: Message): void {
    const frame = Buffer.from(`....${JSON.stringify(message)}`);
    frame.writeUInt32LE(frame.length - 4);
    if (this.socket.writable) this.socket.write(frame);
  }

  async receive(): Promise<Message> {
    const length = (await this.#read(4)).readUInt32LE();
    if (length > MAX_MESSAGE_BYTES) throw new RangeError('The message is too long');
    return JSON.parse((await this.#read(length)).toString());
  }

  async #read(bytes: number): Promise<Buffer> {
    while (this.#unread < bytes) {
      if (this.socket.destroyed) throw new Error('The connection has closed');
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
    }
    const all = Buffer.concat(this.#chunks);
    this.#chunks = [all.subarray(bytes)];
    this.#unread -= bytes;
    return all.subarray(0, bytes);
  }
}
