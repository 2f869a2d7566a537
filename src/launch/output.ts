import type { Writable } from 'node:stream';
import type { Output } from './protocol.js';

const NEWLINE = 10;
/** An unfinished line is passed on in pieces once it is this long, which bounds the launcher's memory. */
const MAX_HELD_BYTES = 1 << 20;

/** One rank's share of a {@link MergedOutput}. */
interface RankOutput {
  readonly write: Output;
  /** Passes on a last line that has no line break. */
  end(): void;
}

/** Merges the output of many ranks into one stream, so that no line holds the text of two ranks. */
export class MergedOutput {
  readonly #sink: Writable;
  /** The rank whose long line has been passed on in part. */
  #midLine: RankOutput | undefined;
  #broken = false;
  #pending = 0;
  #closed = false;

  // A reader that has gone away must neither crash the launcher nor leave the ranks blocked in a write.
  readonly #onError = () => {
    this.#broken = true;
  };

  constructor(sink: Writable) {
    this.#sink = sink;
    // Many jobs may run at once, which Node would take for a leak of listeners.
    if (sink.getMaxListeners() > 0) sink.setMaxListeners(sink.getMaxListeners() + 1);
    sink.on('error', this.#onError);
  }

  /** Adds a rank, whose lines will start with `prefix`. */
  add(prefix: string): RankOutput {
    let held: Uint8Array[] = [];
    let heldBytes = 0;
    const output: RankOutput = {
      write: (chunk, done) => {
        const tooLong = heldBytes + chunk.length > MAX_HELD_BYTES || this.#midLine === output;
        const cut = chunk.lastIndexOf(NEWLINE) + 1 || (tooLong ? chunk.length : 0);
        if (cut === 0) {
          held.push(chunk);
          heldBytes += chunk.length;
          done();
          return;
        }
        const ready = Buffer.concat([...held, chunk.subarray(0, cut)]);
        held = [chunk.subarray(cut)];
        heldBytes = chunk.length - cut;
        this.#pass(output, prefix, ready, done);
      },
      end: () => {
        if (heldBytes > 0 || this.#midLine === output) output.write(Uint8Array.of(NEWLINE), () => {});
      },
    };
    return output;
  }

  /** Lets go of the stream once it has taken everything. */
  close(): void {
    this.#closed = true;
    if (this.#pending > 0) return;
    // A failed write calls back before the stream emits its error.
    setImmediate(() => {
      this.#sink.off('error', this.#onError);
      if (this.#sink.getMaxListeners() > 1) this.#sink.setMaxListeners(this.#sink.getMaxListeners() - 1);
    });
  }

  #pass(from: RankOutput, prefix: string, bytes: Buffer, done: () => void): void {
    if (this.#broken) {
      done();
      return;
    }
    const start = this.#midLine === from ? '' : this.#midLine ? `\n${prefix}` : prefix;
    this.#midLine = bytes.at(-1) === NEWLINE ? undefined : from;
    // Latin-1 keeps every byte as it is, whatever the encoding.
    const text = start + bytes.toString('latin1').replace(/\n(?!$)/g, `\n${prefix}`);
    this.#pending++;
    this.#sink.write(Buffer.from(text, 'latin1'), () => {
      this.#pending--;
      if (this.#closed) this.close();
      done();
    });
  }
}
