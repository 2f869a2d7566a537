// The progress thread's main module. It imports nothing native until it is known not to be exiting.
import { parentPort, workerData } from 'node:worker_threads';
import { loadUnlessForbidden } from '../os/loading.js';
import { Fixed } from './fixed.js';

const boot = new Int32Array(workerData.tscclWindow.buffer, Fixed.Boot * 4, 1);
const program = await loadUnlessForbidden(boot, () => import('./progress-thread.js'));
parentPort?.postMessage('loaded');
program?.run();
