// A helper thread's main module. It imports nothing native until it is known not to be exiting.
import { parentPort, workerData } from 'node:worker_threads';
import { loadUnlessForbidden } from './loading.js';

const program = await loadUnlessForbidden<{ run(): void }>(workerData.tscclBoot, () => import(workerData.tscclProgram));
parentPort?.postMessage('loaded');
program?.run();
