import { appendFileSync, writeSync } from 'node:fs';

/** Reopening these fails on a socket, and on a redirected file writes at an offset that the stream does not share. */
const STANDARD_STREAMS = new Map([
  ['/dev/stdout', 1],
  ['/dev/stderr', 2],
]);

const RETRY_MS = 1;

/** Writes all of `text`, waiting out a full non-blocking pipe. If the reader has gone, the text is dropped. */
function writeStream(descriptor: number, text: string): void {
  const bytes = Buffer.from(text);
  for (let written = 0; written < bytes.length; ) {
    try {
      written += writeSync(descriptor, bytes, written);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EAGAIN') return;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, RETRY_MS);
    }
  }
}

/**
 * Writes `text` to `file`, or to stderr, before returning. Throws if the file cannot be written.
 * A file is never truncated: no rank can know that it is the first of its job to open it.
 */
export function writeLog(file: string | undefined, text: string): void {
  const target = file === undefined ? 2 : (STANDARD_STREAMS.get(file) ?? file);
  if (typeof target === 'number') writeStream(target, text);
  else appendFileSync(target, text);
}
