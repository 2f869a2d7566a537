// koffi aborts the process if a thread is terminated while it binds functions, and exiting terminates every worker. So
// the progress thread says when it is loading, and a thread that exits either forbids that or waits for it.
import { parentPort, workerData } from 'node:worker_threads';
import { Boot, Fixed } from './fixed.js';

const i32 = new Int32Array(workerData.tscclWindow.buffer);

if (Atomics.compareExchange(i32, Fixed.Boot, Boot.Idle, Boot.Loading) === Boot.Idle) {
  const { run } = await import('./progress-thread.js').finally(() => {
    Atomics.store(i32, Fixed.Boot, Boot.Idle);
    Atomics.notify(i32, Fixed.Boot);
  });
  parentPort?.postMessage('loaded');
  run();
}
