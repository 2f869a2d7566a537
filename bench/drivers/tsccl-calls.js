// Each operation as a user writes it. Options are literals in the call, as they usually are.
import { group, groupSync } from 'tsccl';

/** `task` has `data`, `out`, `op`, `dtype`, `stream`, `sendCounts` and `recvCounts`. Each call takes the root. */
export function callOf(comm, operation, sync, { data, out, op, dtype, stream, sendCounts, recvCounts }) {
  const { rank, size } = comm;
  const name = operation.replace(/V$/, '');
  const method = (called) => comm[sync ? `${called}Sync` : called].bind(comm);
  if (name === 'sendRecv') {
    const [next, previous] = [(rank + 1) % size, (rank + size - 1) % size];
    const options = stream && { stream };
    const both = () => {
      comm.send(data, next, options);
      comm.recv(out, previous, options);
    };
    return sync ? () => groupSync(both) : () => group(both);
  }
  if (name === 'pingPong') return pingPong(comm, sync, method('send'), method('recv'), data, out, stream);

  const call = method(name);
  if (name === 'barrier') return stream ? () => call({ stream }) : () => call();
  if (stream) {
    const counts = { reduceScatterV: sendCounts, scatterV: sendCounts, allGatherV: recvCounts, gatherV: recvCounts }[
      operation
    ];
    const [sent, received] = operation === 'allToAllV' ? [sendCounts, recvCounts] : [];
    const rooted = ['reduce', 'broadcast', 'gather', 'scatter'].includes(name);
    return (root) =>
      call(data, { out, counts, sendCounts: sent, recvCounts: received, root: rooted ? root : undefined, stream });
  }
  const plainly = out === undefined ? () => call(data) : () => call(data, { out });
  return {
    allReduce: op === 'sum' && dtype === 'float32' ? plainly : () => call(data, { out, op, dtype }),
    reduce: (root) => call(data, { out, root }),
    scan: plainly,
    broadcast: (root) => call(data, { root }),
    reduceScatter: plainly,
    reduceScatterV: () => call(data, { out, counts: sendCounts }),
    allGather: plainly,
    allGatherV: () => call(data, { out, counts: recvCounts }),
    gather: (root) => call(data, { out, root }),
    gatherV: (root) => call(data, { out, root, counts: recvCounts }),
    scatter: (root) => call(data, { out, root }),
    scatterV: (root) => call(data, { out, root, counts: sendCounts }),
    allToAll: plainly,
    allToAllV: () => call(data, { out, sendCounts, recvCounts }),
  }[operation];
}

function pingPong({ rank, size }, sync, send, recv, data, out, stream) {
  const peer = rank ^ 1;
  if (peer === size) return () => {};
  const options = stream && { stream };
  const steps = [() => send(data, peer, options), () => recv(out, peer, options)];
  const [first, second] = rank < peer ? steps : steps.reverse();
  if (sync || stream) {
    return () => {
      first();
      second();
    };
  }
  return async () => {
    await first();
    await second();
  };
}
