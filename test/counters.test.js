// Only the low 32 bits of turns and message counts travel, and a busy job passes 2^32 of each within the hour.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { groupSync, initAll } from 'tsccl';
import { openContexts } from '../dist/communicator/context.js';
import { views } from '../dist/memory/window.js';
import { Link, Ring } from '../dist/transports/layout.js';

/** Makes it as if so many more collectives and messages had passed between every two ranks. */
function skipAhead(count) {
  const { i32, f64 } = views;
  for (const context of openContexts) {
    context.turn += count;
    for (let index = 0; index < 2 * context.size; index++) {
      const link = context.fabric.links(0) + index * Link.Size;
      if (f64[link + Link.Out] === 0) continue;
      for (const cell of [Link.Sent, Link.Acked, Link.Received]) f64[link + cell] += count;
      i32[f64[link + Link.In] / 4] += count;
    }
  }
}

for (const boundary of [2 ** 31, 2 ** 32]) {
  test(`calls go on across ${boundary} turns and messages`, async () => {
    const comms = await initAll(3);
    const round = async (index) => {
      const length = [2, 500, 40_000][index % 3];
      const make = (comm) => (index % 2 ? comm.alloc('int32', length) : new Int32Array(length)).fill(comm.rank + index);
      const sums = comms.map(make);
      await Promise.all(comms.map((comm) => comm.allReduce(sums[comm.rank])));
      for (const sum of sums) assert.ok(sum.every((value) => value === 3 + 3 * index));

      const received = comms.map(make);
      groupSync(() => {
        for (const comm of comms) {
          comm.send(make(comm), (comm.rank + 1) % 3);
          comm.recv(received[comm.rank], (comm.rank + 2) % 3);
        }
      });
      for (const [rank, data] of received.entries())
        assert.ok(data.every((value) => value === ((rank + 2) % 3) + index));
    };
    for (let index = 0; index < 2 * Ring.Depth; index++) await round(index);
    skipAhead(boundary - 6 * Ring.Depth);
    for (let index = 0; index < 8 * Ring.Depth; index++) await round(index);

    const odd = await Promise.allSettled(comms.map((comm) => comm.allReduce(new Int32Array(comm.rank === 1 ? 3 : 2))));
    for (const { reason } of odd)
      assert.match(reason.message, new RegExp(`operation ${boundary + 4 * Ring.Depth + 1}:`));
    for (const comm of comms) await comm.destroy();
  });
}
