import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { test } from 'node:test';
import { Worker } from 'node:worker_threads';
import { addressOf } from '../dist/os/libc.js';
import { awaitUnsent, send, Transfer } from '../dist/os/socket.js';

test('a socket that drains while it is being looked at has not failed', { timeout: 60_000 }, async (t) => {
  const server = createServer({ noDelay: true }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  // It reads in bursts, so that the sender's queue fills and then empties all at once.
  const reader = new Worker(
    `const socket = require('node:net').connect(${server.address().port}, '127.0.0.1');
    socket.on('data', () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 0.1));`,
    { eval: true },
  );
  const [socket] = await once(server, 'connection');
  // This end goes first: the reader's would reset the connection, having data unread.
  t.after(() => {
    socket.destroy();
    server.close();
    return reader.terminate();
  });
  const { fd } = socket._handle;
  const data = new ArrayBuffer(2 ** 16);
  for (let waits = 0; waits < 300; ) {
    send(fd, addressOf(data), data.byteLength);
    let outcome = awaitUnsent(fd, false);
    if (outcome === Transfer.WouldBlock) waits++;
    while (outcome === Transfer.WouldBlock) outcome = awaitUnsent(fd, true);
    assert.equal(outcome, 1);
  }
});
