// The main module of a rank that is a process.
import { readFileSync, writeFileSync } from 'node:fs';
import { dieWithParent } from '../../os/parent-death.js';
import { decodeFrame, encodeFrame } from '../frames.js';
import { runTask } from './run-task.js';

const CHANNEL = 3;

dieWithParent(Number(process.argv[2]));

// Otherwise Node queues what a full pipe will not take, without limit, and drops it at `process.exit()`.
for (const stream of [process.stdout, process.stderr]) {
  (stream as unknown as { _handle: { setBlocking(on: boolean): void } })._handle.setBlocking(true);
}

await runTask(decodeFrame(readFileSync(CHANNEL)), (report) => writeFileSync(CHANNEL, encodeFrame(report)));
