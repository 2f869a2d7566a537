// The same solver without tsccl, for comparison: two worker threads and postMessage.
//   node solver-workers.js [side of the grid]
import { isMainThread, MessageChannel, Worker, workerData } from 'node:worker_threads';
import { tsImport } from 'tsx/esm/api';

if (isMainThread) {
  const side = Number(process.argv[2] ?? 768);
  for (const [rank, port] of Object.values(new MessageChannel()).entries()) {
    new Worker(new URL(import.meta.url), { workerData: { rank, port, side }, transferList: [port] });
  }
} else {
  const { rank, port, side } = workerData;
  const [arrived, waiting] = [[], []];
  port.on('message', (value) => (waiting.length > 0 ? waiting.shift()(value) : arrived.push(value)));
  const next = () => (arrived.length > 0 ? arrived.shift() : new Promise((resolve) => waiting.push(resolve)));
  const comm = {
    rank,
    size: 2,
    async allReduce(value) {
      port.postMessage(value);
      return value + (await next());
    },
    async send(row) {
      // Posting a view would copy all of its buffer.
      const copy = row.slice();
      port.postMessage(copy, [copy.buffer]);
    },
    recv: async (row) => row.set(await next()),
  };
  const { solve } = await tsImport('./poisson.ts', import.meta.url);
  const result = await solve(comm, side);
  if (rank === 0) console.log(JSON.stringify(result));
  port.unref();
}
