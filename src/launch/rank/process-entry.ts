// The main module of a rank that is a process.
import { readSync, writeFileSync } from 'node:fs';
import { guardExit } from '../../os/exit.js';
import { dieWithParent } from '../../os/parent-death.js';
import { leadGroup } from '../../os/process-group.js';
import { decodeFrame, encodeFrame } from '../frames.js';
import type { Task } from '../protocol.js';
import { runTask } from './run-task.js';

const CHANNEL = 3;

/** Not `readFileSync`: its `fstat` of a socket makes Node 20 skip symbolic links in the next module that it resolves. */
function readTask(): Task {
  const chunks: Buffer[] = [];
  for (;;) {
    const chunk = Buffer.allocUnsafe(65_536);
    const length = readSync(CHANNEL, chunk);
    if (length === 0) return decodeFrame(Buffer.concat(chunks));
    chunks.push(chunk.subarray(0, length));
  }
}

dieWithParent(Number(process.argv[2]));
leadGroup();
guardExit();

// Otherwise Node queues what a full pipe will not take, without limit, and drops it at `process.exit()`.
for (const stream of [process.stdout, process.stderr]) {
  (stream as unknown as { _handle: { setBlocking(on: boolean): void } })._handle.setBlocking(true);
}

await runTask(readTask(), (report) => writeFileSync(CHANNEL, encodeFrame(report)));
