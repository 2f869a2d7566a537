// Outputs whose length is known only on arrival are allocated by whichever thread is driving. The progress thread
// transfers its buffers to the caller's at once, which leaves their contents where they are.
import { type MessagePort, receiveMessageOnPort, workerData } from 'node:worker_threads';
import { views } from '../memory/window.js';
import { Op } from '../plan/layout.js';

const buffers = new Map<number, ArrayBuffer>();
const toCaller: MessagePort | undefined = workerData?.tscclPort;
let fromProgress: MessagePort | undefined;

export function keepResult(op: number, buffer: ArrayBuffer): void {
  const serial = views.f64[op + Op.Serial];
  if (toCaller) toCaller.postMessage({ serial, buffer }, [buffer]);
  else buffers.set(serial, buffer);
}

/** Nothing may listen on the port, or the event loop would take its messages. */
export function expectResultsOn(port: MessagePort): void {
  fromProgress = port;
}

export function takeResult(serial: number): ArrayBuffer | undefined {
  while (fromProgress && !buffers.has(serial)) {
    const received = receiveMessageOnPort(fromProgress);
    if (!received) break;
    buffers.set(received.message.serial, received.message.buffer);
  }
  const buffer = buffers.get(serial);
  buffers.delete(serial);
  return buffer;
}
