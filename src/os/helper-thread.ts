import { once } from 'node:events';
import { isMainThread, MessageChannel, type MessagePort, Worker } from 'node:worker_threads';
import { Boot, forbidLoading } from './loading.js';

export interface HelperThread {
  /** The other end is the thread's `workerData.tscclPort`. */
  readonly port: MessagePort;
  /** Resolves with whether it is running. */
  readonly loaded: Promise<boolean>;
}

/**
 * Starts a thread that calls `run` of a module. It takes some tens of ms to come up, and never keeps the process alive.
 * @param data Joins its `workerData`.
 */
export function startHelperThread(
  name: string,
  program: URL,
  data: object,
  crashed: (error: Error) => void,
): HelperThread {
  const { port1, port2 } = new MessageChannel();
  const boot = new Int32Array(new SharedArrayBuffer(4));
  const worker = new Worker(new URL('./helper-entry.js', import.meta.url), {
    name,
    workerData: { ...data, tscclProgram: program.href, tscclBoot: boot, tscclPort: port2 },
    transferList: [port2],
    // None of the application's loaders, preloads or streams. Output that nobody reads would keep the process alive.
    execArgv: ['--no-warnings'],
    env: {},
    stdout: true,
    stderr: true,
    resourceLimits: { maxYoungGenerationSizeMb: 3 },
  });
  worker.on('error', crashed);
  worker.unref();
  const loaded = once(worker, 'message').then(
    () => true,
    () => false,
  );
  // Listening to a worker keeps the process alive again, which only a worker that awaits it should.
  if (isMainThread) worker.unref();
  process.once('exit', () => {
    while (!forbidLoading(boot)) Atomics.wait(boot, 0, Boot.Loading);
  });
  return { port: port1, loaded };
}
