// The trace thread's program. It keeps up whatever the calling thread is doing, a loop of `Sync` calls included.
import { type MessagePort, workerData } from 'node:worker_threads';
import { Scribe } from './scribe.js';

/** A call of one of the scribe's methods. One with a `ticket` gets an answer. */
interface Request {
  readonly method: keyof Scribe;
  readonly args: unknown[];
  readonly ticket?: number;
}

export interface Reply {
  readonly ticket: number;
  readonly result?: unknown;
  readonly error?: string;
}

const port: MessagePort = workerData.tscclPort;
const ended: Int32Array = workerData.tscclEnded;

function end(): void {
  Atomics.store(ended, 0, 1);
  Atomics.notify(ended, 0);
}

export function run(): void {
  const scribe = new Scribe(workerData.tscclRing, end);
  process.on('exit', end);
  port.on('message', async ({ method, args, ticket }: Request) => {
    const call = () => Reflect.apply(scribe[method], scribe, args);
    if (ticket === undefined) return call();
    try {
      port.postMessage({ ticket, result: await call() });
    } catch (error) {
      port.postMessage({ ticket, error: (error as Error).message });
    }
  });
}
