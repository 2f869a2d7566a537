// The network thread's program. It does all that sockets need apart from moving data, whatever the calling thread's
// event loop is doing.
import { setMaxListeners } from 'node:events';
import { type MessagePort, workerData } from 'node:worker_threads';
import type { News } from '../notices.js';
import { Station, type StationOptions } from './station.js';

/** A call of a station's method. One with a `ticket` gets an answer, and counts in the shared `busy` word until then. */
export interface Request {
  readonly station: number;
  readonly options?: StationOptions;
  readonly method: keyof Station;
  readonly args: unknown[];
  readonly ticket?: number;
}

export type Reply =
  { crash: string } | { station: number; news: News } | { ticket: number; result?: unknown; error?: string };

const port: MessagePort = workerData.tscclPort;
const busy: Int32Array = workerData.tscclBusy;
const stations = new Map<number, Station>();

function reply(message: Reply): void {
  port.postMessage(message);
}

async function serve({ station, options, method, args, ticket }: Request): Promise<void> {
  if (options) stations.set(station, new Station(options, (news) => reply({ station, news })));
  const target = stations.get(station) as Station;
  if (method === 'close') stations.delete(station);
  const result = Reflect.apply(target[method], target, args);
  if (ticket === undefined) return;
  try {
    reply({ ticket, result: await result });
  } catch (error) {
    reply({ ticket, error: (error as Error).message });
  }
  Atomics.sub(busy, 0, 1);
  Atomics.notify(busy, 0);
}

export function run(): void {
  // Every socket that is being dialled listens to its communicator's signal.
  setMaxListeners(0);
  port.on('message', serve);
  process.on('uncaughtExceptionMonitor', (error) => reply({ crash: error.stack ?? error.message }));
  // If this thread fails, nobody must go on waiting for it.
  process.on('exit', () => {
    Atomics.store(busy, 0, -(2 ** 30));
    Atomics.notify(busy, 0);
  });
}
