import { MessageChannel, type MessagePort, receiveMessageOnPort, Worker } from 'node:worker_threads';
import { Boot, forbidLoading } from '../os/loading.js';
import { Status } from '../transports/status.js';
import type { Exit, OutputName, Rank, RankSetup, Report, Task } from './protocol.js';
import { describeThrown } from './thrown.js';

const ENTRY = new URL('./rank/thread-entry.js', import.meta.url).href;

/** What a thread rank starts with. */
export interface ThreadData {
  readonly task: Task;
  readonly port: MessagePort;
  /** How many of the thread's writes the launcher has not yet passed on. */
  readonly unwritten: Int32Array;
  /** A {@link Boot}: terminating a thread while it binds libc would abort the process. */
  readonly boot: Int32Array;
  /** The address of the thread's lifeline, while that is mapped. A thread that is terminated cannot unmap it. */
  readonly tscclLifeline: BigInt64Array;
}

export type ThreadMessage = Report | { readonly kind: OutputName; readonly chunk: Uint8Array };

/** Starts a rank as a worker thread of this process. */
export function startThreadRank(setup: RankSetup): Rank {
  const { port1: inbox, port2: port } = new MessageChannel();
  const unwritten = new Int32Array(new SharedArrayBuffer(4));
  const boot = new Int32Array(new SharedArrayBuffer(4));
  const tscclLifeline = new BigInt64Array(new SharedArrayBuffer(8));
  // A worker inherits `--input-type`, which forbids starting from a file.
  const worker = new Worker(`import(${JSON.stringify(ENTRY)})`, {
    eval: true,
    env: setup.env,
    stdin: setup.stdin,
    workerData: { task: setup.task, port, unwritten, boot, tscclLifeline } satisfies ThreadData,
    transferList: [port],
  });
  const { stdin } = worker;
  if (stdin) process.stdin.pipe(stdin);

  const receive = (message: ThreadMessage) => {
    if (!('chunk' in message)) return setup.onReport(message);
    setup[message.kind](message.chunk, () => {
      Atomics.sub(unwritten, 0, 1);
      Atomics.notify(unwritten, 0);
    });
  };

  let running = true;
  const finish = (exit: Exit) => {
    if (!running) return;
    running = false;
    for (let next = receiveMessageOnPort(inbox); next; next = receiveMessageOnPort(inbox)) receive(next.message);
    inbox.close();
    if (stdin) process.stdin.unpipe(stdin).destroy();
    setup.onExit(exit);
  };

  const terminate = async () => {
    while (!forbidLoading(boot)) await Atomics.waitAsync(boot, 0, Boot.Loading).value;
    await worker.terminate();
  };

  inbox.on('message', receive);
  worker.on('error', (error) => setup.onReport({ kind: 'threw', thrown: describeThrown(error) }));
  worker.on('exit', async (code) => {
    const page = Number(tscclLifeline[0]);
    if (page !== 0) (await import('../os/pages.js')).munmap(page, Status.Bytes);
    finish(code);
  });

  return {
    signal: () => {},
    signalAll: () => {},
    stop: () => void terminate(),
    kill: () => {
      // Nothing can end a thread inside a native call, so the job stops waiting for it.
      void terminate();
      finish('SIGKILL');
    },
  };
}
