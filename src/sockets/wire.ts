import type { Socket } from 'node:net';
import { deflateRawSync, inflateRawSync } from 'node:zlib';

/** The longest message, as JSON. */
export const MAX_MESSAGE_BYTES = 256 * 2 ** 20;
/** Longer messages are compressed. */
const MAX_PLAIN_BYTES = 4096;
const HEADER_BYTES = 4;
/** Added to the length in the header. */
const COMPRESSED = 2 ** 31;

/** A message as it travels, for {@link Wire.write}. Encode once what goes to many. */
export function encodeMessage(message: unknown): Buffer {
  const json = Buffer.from(JSON.stringify(message));
  if (json.length > MAX_MESSAGE_BYTES) throw new RangeError(`A message may have at most ${MAX_MESSAGE_BYTES} bytes`);
  const compressed = json.length > MAX_PLAIN_BYTES;
  const body = compressed ? deflateRawSync(json) : json;
  const header = Buffer.alloc(HEADER_BYTES);
  header.writeUInt32LE(body.length + (compressed ? COMPRESSED : 0));
  return Buffer.concat([header, body]);
}

/**
 * JSON messages of up to {@link MAX_MESSAGE_BYTES} over a socket, read one at a time.
 * Reading rejects once the socket has closed and all that came has been read.
 */
export class Wire<M = unknown> {
  readonly socket: Socket;
  /** What has come. Those before `#first` have been read. */
  #chunks: Buffer[] = [];
  #first = 0;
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

  send(message: M): void {
    this.write(encodeMessage(message));
  }

  async receive(): Promise<M> {
    const header = (await this.read(HEADER_BYTES)).readUInt32LE();
    const length = header % COMPRESSED;
    if (length > MAX_MESSAGE_BYTES) throw new RangeError('The message is too long');
    const body = await this.read(length);
    const json = header >= COMPRESSED ? inflateRawSync(body, { maxOutputLength: MAX_MESSAGE_BYTES }) : body;
    return JSON.parse(json.toString());
  }

  /** Sends bytes as they are, unless the socket has closed. */
  write(bytes: Buffer | string): void {
    if (this.socket.writable) this.socket.write(bytes);
  }

  /** The next so many bytes. */
  async read(bytes: number): Promise<Buffer> {
    while (this.#unread < bytes) {
      if (this.socket.destroyed) throw new Error('The connection has closed');
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
    }
    const pieces: Buffer[] = [];
    for (let left = bytes; left > 0; ) {
      const chunk = this.#chunks[this.#first];
      pieces.push(chunk.subarray(0, left));
      if (chunk.length > left) this.#chunks[this.#first] = chunk.subarray(left);
      else this.#first++;
      left -= chunk.length;
    }
    if (this.#first * 2 >= this.#chunks.length) {
      this.#chunks = this.#chunks.slice(this.#first);
      this.#first = 0;
    }
    this.#unread -= bytes;
    return Buffer.concat(pieces);
  }
}

export function descriptorOf({ socket }: Pick<Wire, 'socket'>): number {
  return (socket as unknown as { _handle: { fd: number } })._handle.fd;
}
