// Outputs whose length is known only on arrival are allocated by whichever thread is driving. The progress thread
// transfers its buffers to the caller's at once, which leaves their contents where they are.
import { type MessagePort, receiveMessageOnPort, workerData } from 'node:worker_threads';
import { views } from '../memory/window.js';
import { Op } from '../plan/layout.js';
import { Fixed } from './fixed.js';

/** What the progress thread posts: an operation's output, or null when operations have finished. */
export type Report = { serial: number; buffer: ArrayBuffer } | null;

const buffers = new Map<number, ArrayBuffer>();
const toCaller: MessagePort | undefined = workerData?.tscclPort;
let fromProgress: MessagePort | undefined;
let finished = (): void => {};

export function keepResult(op: number, buffer: ArrayBuffer): void {
  const serial = views.f64[op + Op.Serial];
  if (toCaller) toCaller.postMessage({ serial, buffer }, [buffer]);
  else buffers.set(serial, buffer);
}

function note(report: Report): void {
  if (report) buffers.set(report.serial, report.buffer);
  else Atomics.store(views.i32, Fixed.Reported, 0);
}

export function listenForReports(port: MessagePort, onFinished: () => void): void {
  fromProgress = port;
  finished = onFinished;
  port.on('message', (report: Report) => {
    note(report);
    onFinished();
  });
  port.unref();
}

export function takeResult(serial: number): ArrayBuffer | undefined {
  while (fromProgress && !buffers.has(serial)) {
    const received = receiveMessageOnPort(fromProgress);
    if (!received) break;
    note(received.message);
    // That report will not reach the listener.
    if (!received.message) queueMicrotask(finished);
  }
  const buffer = buffers.get(serial);
  buffers.delete(serial);
  return buffer;
}
