// The main module of a rank that is a thread.
import { workerData } from 'node:worker_threads';
import { loadUnlessForbidden } from '../../os/loading.js';
import type { ThreadData, ThreadMessage } from '../thread-rank.js';
import { runTask } from './run-task.js';

const MAX_UNWRITTEN = 64;

const { task, port, unwritten, boot }: ThreadData = workerData;
const post = (message: ThreadMessage) => port.postMessage(message);

// A worker's own streams need its event loop, so they hold output back during a blocking call and lose it if the
// thread is ended. These hand over each write at once, and block when the launcher falls behind, as a pipe does.
for (const kind of ['stdout', 'stderr'] as const) {
  process[kind]._writev = (writes, done) => {
    for (const { chunk, encoding } of writes) {
      post({ kind, chunk: new Uint8Array(Buffer.from(chunk, encoding)) });
      let count = Atomics.add(unwritten, 0, 1) + 1;
      for (; count > MAX_UNWRITTEN; count = Atomics.load(unwritten, 0)) Atomics.wait(unwritten, 0, count);
    }
    done();
  };
}

const loaded = await loadUnlessForbidden(boot, async () => {
  const { loadAheadInWorker } = await import('../../engine/driver.js');
  await Promise.all([loadAheadInWorker(), import('../../communicator/init.js')]);
  return true;
});
if (loaded) await runTask(task, post);
