import { connect } from 'node:net';

/** What stray clients say. The first two say too little to be judged; the last claims a huge length. */
export const STRAYS = [
  '',
  'half a nonce',
  `GET / HTTP/1.1\r\nHost: ${'x'.repeat(80)}\r\n\r\n`,
  Buffer.alloc(2 ** 20, 255),
];

/** Writes to a Unix socket, or a port on loopback. Gives what the stranger has been told by the time that it is dropped. */
export async function knock(where, bytes) {
  const socket = connect(typeof where === 'number' ? { host: '127.0.0.1', port: where } : where).on('error', () => {});
  const chunks = [];
  socket.on('data', (chunk) => chunks.push(chunk)).write(bytes);
  await new Promise((resolve) => socket.on('close', resolve));
  return Buffer.concat(chunks);
}
