// The calling thread's line to its network thread, which starts with the first job that needs sockets.
import { type MessagePort, receiveMessageOnPort } from 'node:worker_threads';
import { startBesideEngine } from '../engine/driver.js';
import { CollectiveError } from '../errors/collective-error.js';
import { memory } from '../memory/window.js';
import { planHelper } from '../os/helper-thread.js';
import type { News } from './notices.js';
import type { Reply, Request } from './thread/main.js';

export interface Listener {
  hear(news: News): void;
  crashed(error: CollectiveError): void;
}

/** By station. */
export const listeners = new Map<number, Listener>();

const answers = new Map<number, { resolve(result: unknown): void; reject(error: Error): void; awaited: boolean }>();
/** The requests that have not been answered. */
const busy = new Int32Array(new SharedArrayBuffer(4));
let port: MessagePort | undefined;
let failure: CollectiveError | undefined;
let tickets = 0;
let awaitedAnswers = 0;

function settle(ticket: number, error: Error | undefined, result?: unknown): void {
  const answer = answers.get(ticket);
  answers.delete(ticket);
  if (answer?.awaited && --awaitedAnswers === 0) port?.unref();
  if (error) answer?.reject(error);
  else answer?.resolve(result);
}

function receive(reply: Reply): void {
  if ('crash' in reply) crashed(reply.crash);
  else if ('news' in reply) listeners.get(reply.station)?.hear(reply.news);
  else settle(reply.ticket, reply.error ? new CollectiveError('SystemError', reply.error) : undefined, reply.result);
}

function crashed(reason: string): void {
  failure ??= new CollectiveError('InternalError', `The network thread failed: ${reason}`);
  for (const ticket of [...answers.keys()]) settle(ticket, failure);
  for (const listener of listeners.values()) listener.crashed(failure);
}

function open(): MessagePort {
  if (port) return port;
  const program = new URL('./thread/main.js', import.meta.url);
  const [helper, own] = planHelper('tsccl network', program, { tscclWindow: memory, tscclBusy: busy });
  startBesideEngine(helper);
  port = own.on('message', receive).on('close', () => crashed('it has ended'));
  port.unref();
  return port;
}

export function tell(request: Request): void {
  open().postMessage(request);
}

/** @param awaited Whether it keeps the event loop alive. Exit waits for it in any case. */
export function ask(request: Request, awaited: boolean): Promise<unknown> {
  if (failure) return Promise.reject(failure);
  const ticket = ++tickets;
  Atomics.add(busy, 0, 1);
  tell({ ...request, ticket });
  if (awaited && ++awaitedAnswers === 1) open().ref();
  return new Promise((resolve, reject) => answers.set(ticket, { resolve, reject, awaited }));
}

/** Takes in what the network thread has said, without the event loop. */
export function catchUp(): void {
  for (let next = port && receiveMessageOnPort(port); next; next = receiveMessageOnPort(open())) receive(next.message);
}

/** Blocks until the network thread has done what it was asked, or for `limit` ms. For a thread that is exiting. */
export function outwaitNetwork(limit: number): void {
  const deadline = performance.now() + limit;
  for (let left = Atomics.load(busy, 0); left > 0 && performance.now() < deadline; left = Atomics.load(busy, 0)) {
    Atomics.wait(busy, 0, left, deadline - performance.now());
  }
  catchUp();
}
