// The calling thread's line to its trace thread, which starts with the first job that is traced.
import type { MessagePort } from 'node:worker_threads';
import { RING_CELLS } from '../engine/trace-ring.js';
import { CollectiveError } from '../errors/collective-error.js';
import { writeLog } from '../log/output.js';
import { takeState } from '../memory/records.js';
import { memory } from '../memory/window.js';
import { planHelper, startHelper } from '../os/helper-thread.js';
import type { Reply } from './thread/main.js';
import type { Scribe } from './thread/scribe.js';

type Method = keyof Scribe;

const answers = new Map<number, (reply: Reply) => void>();
/** Set by the trace thread once it has nothing more to do, ever. */
const ended = new Int32Array(new SharedArrayBuffer(4));
let thread: { port: MessagePort; ring: number } | undefined;
let failure: string | undefined;
let tickets = 0;

function crashed({ message }: Error): void {
  failure = `The trace thread failed: ${message}`;
  Atomics.store(ended, 0, 1);
  writeLog(undefined, `tsccl: ${failure}\n`);
  for (const [ticket, answer] of answers) answer({ ticket, error: failure });
}

export function traceThread(): { port: MessagePort; ring: number } {
  if (thread) return thread;
  const ring = takeState(RING_CELLS);
  const data = { tscclWindow: memory, tscclRing: ring, tscclEnded: ended };
  const [helper, port] = planHelper('tsccl trace', new URL('./thread/main.js', import.meta.url), data);
  startHelper(helper).on('error', crashed);
  port.on('message', (reply: Reply) => answers.get(reply.ticket)?.(reply)).unref();
  thread = { port, ring };
  return thread;
}

/** Does nothing unless something has been traced. */
export function tell<M extends Method>(method: M, ...args: Parameters<Scribe[M]>): void {
  thread?.port.postMessage({ method, args });
}

export async function ask<M extends Method>(
  method: M,
  ...args: Parameters<Scribe[M]>
): Promise<Awaited<ReturnType<Scribe[M]>>> {
  if (failure) throw new CollectiveError('InternalError', failure);
  const { port } = traceThread();
  const ticket = ++tickets;
  port.ref();
  port.postMessage({ method, args, ticket });
  const { result, error } = await new Promise<Reply>((resolve) => answers.set(ticket, resolve));
  answers.delete(ticket);
  if (answers.size === 0) port.unref();
  if (error !== undefined) throw new CollectiveError('SystemError', error);
  return result as Awaited<ReturnType<Scribe[M]>>;
}

/** The longest that a rank which is exiting keeps a trace open for the others. */
const MAX_LINGER_MS = 600_000;
/** Beyond the trace thread's own limits, in case it is stuck in a write. */
const SPARE_MS = 15_000;

/** For a thread that is exiting: blocks until its calls are in the file, and up to `patience` ms for those of others. */
export function finishTraces(patience: number): void {
  if (!thread) return;
  const linger = Math.min(patience, MAX_LINGER_MS);
  tell('exit', linger);
  Atomics.wait(ended, 0, 0, linger + SPARE_MS);
}
