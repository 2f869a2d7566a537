// Generated input for parsers. TEST_SEED draws other input.
import { Duplex } from 'node:stream';
import fc from 'fast-check';

export const drawing = (numRuns) => ({ seed: Number(process.env.TEST_SEED ?? 1), numRuns });

export const bytes = (maxLength = 200) => fc.uint8Array({ maxLength, size: 'max' }).map((array) => Buffer.from(array));

/** Variants of `text`, each with a part of it cut out or replaced. */
export function damaged(text) {
  return fc
    .tuple(fc.nat(text.length - 1), fc.nat(8), fc.string({ maxLength: 4 }))
    .map(([at, length, patch]) => text.slice(0, at) + patch + text.slice(at + length));
}

/** A socket whose other side says `data`, in pieces of these sizes in turn, and then closes. */
export function socketSaying(data, sizes = [Infinity]) {
  const socket = new Duplex({ read() {}, write: (_chunk, _encoding, done) => done(), allowHalfOpen: false });
  for (let at = 0, piece = 0; at < data.length; ) {
    const end = at + sizes[piece++ % sizes.length];
    socket.push(data.subarray(at, end));
    at = end;
  }
  socket.push(null);
  return socket;
}
