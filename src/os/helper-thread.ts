import { MessageChannel, type MessagePort, Worker } from 'node:worker_threads';
import { Boot, forbidLoading } from './loading.js';

/** A thread that is yet to be started. It can be posted to another thread, with its port. */
export interface Helper {
  readonly name: string;
  readonly workerData: { tscclProgram: string; tscclBoot: Int32Array; tscclPort: MessagePort };
}

/**
 * Describes a thread that calls `run` of a module, and gives the other end of its `workerData.tscclPort`.
 * @param data Joins its `workerData`.
 */
export function planHelper(name: string, program: URL, data: object): [Helper, MessagePort] {
  const { port1, port2 } = new MessageChannel();
  const boot = new Int32Array(new SharedArrayBuffer(4));
  process.once('exit', () => {
    while (!forbidLoading(boot)) Atomics.wait(boot, 0, Boot.Loading);
  });
  return [{ name, workerData: { ...data, tscclProgram: program.href, tscclBoot: boot, tscclPort: port2 } }, port1];
}

/** It takes some tens of ms to come up, says so in a message, and never keeps the process alive. */
export function startHelper({ name, workerData }: Helper): Worker {
  const worker = new Worker(new URL('./helper-entry.js', import.meta.url), {
    name,
    workerData,
    transferList: [workerData.tscclPort],
    // None of the application's loaders, preloads or streams. Output that nobody reads would keep the process alive.
    execArgv: ['--no-warnings'],
    env: {},
    stdout: true,
    stderr: true,
    resourceLimits: { maxYoungGenerationSizeMb: 3 },
  });
  worker.unref();
  return worker;
}
