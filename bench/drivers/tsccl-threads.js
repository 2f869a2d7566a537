// A job of tsccl whose ranks are the threads of one process. Arguments: the job's socket, and the size.
import { Worker } from 'node:worker_threads';
import { createUniqueId } from 'tsccl';

const [id, size] = [createUniqueId(), Number(process.argv[3])];
for (let rank = 0; rank < size; rank++) {
  new Worker(new URL('./tsccl.js', import.meta.url), { argv: [process.argv[2]], workerData: { id, rank, size } });
}
