// Feeds the executor's frame reader from the other end of its socket: frames in pieces, damaged frames and noise.
import assert from 'node:assert/strict';
import { writeSync } from 'node:fs';
import { test } from 'node:test';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { serialize } from 'node:v8';
import fc from 'fast-check';
import { CollectiveError } from 'tsccl';
import { TYPE_NAMED } from '../dist/kernels/table.js';
import { Kind, PAIRWISE, signatureOf } from '../dist/plan/fingerprint.js';
import { Box, Frame } from '../dist/transports/layout.js';
import { assertFilled, failure } from './support/kit.js';
import { placedRanks, socketsOf } from './support/network.js';
import { duplicate } from './support/ranks.js';

const SEED = Number(process.env.SEED ?? 1);
const GUARD = 64;

/** The frame of a send whose data fits one chunk. */
function frameOf(number, data, kind = Kind.Message, announced = data.length) {
  const header = Buffer.alloc(Box.Data);
  header.writeInt32LE(number, Box.Flag);
  header.writeInt32LE(data.length, Box.Bytes);
  header.writeInt32LE(signatureOf(kind, TYPE_NAMED.uint8, 0, 0), Box.Signature);
  header.writeInt32LE(PAIRWISE, Box.Shape);
  header.writeDoubleLE(announced, Box.Remaining);
  return Buffer.concat([header, data]);
}

/** A new communicator's rank 0, and the socket on which it has had one message from rank 1. */
async function tap(t, parents) {
  const [receiver, sender] = await duplicate(t, parents);
  await Promise.all([sender.sendValue(0, 0), receiver.recvValue(1)]);
  return { receiver, fd: socketsOf(sender, 0).at(-1) };
}

const lengths = fc.oneof(fc.nat(100), fc.integer({ min: Frame.Short - 40, max: Frame.Ahead + 40 }));
const bytesOf = (length, salt) => Uint8Array.from({ length }, (_, index) => index * 31 + (index >> 8) + salt);

test('frames are read whole however the stream is cut', async (t) => {
  const { receiver, fd } = await tap(t, await placedRanks(t, 'ab'));
  let number = 1;
  const cases = fc.tuple(fc.array(lengths, { minLength: 1, maxLength: 4 }), fc.array(fc.oneof(fc.nat(40), lengths)));
  for (const [sizes, cuts] of fc.sample(cases, { seed: SEED, numRuns: 60 })) {
    const messages = sizes.map(bytesOf);
    let stream = Buffer.concat(messages.map((data) => frameOf(++number, data)));
    const received = Promise.all(sizes.map((length) => receiver.recv(new Uint8Array(length), 1)));
    for (let piece = 0; stream.length > 0; piece++) {
      stream = stream.subarray(writeSync(fd, stream.subarray(0, cuts[piece] ?? 16384)));
      await nextTurn();
      // Any call drives the receives too.
      await Promise.all([receiver.sendValue(0, 0), receiver.recvValue(0)]);
    }
    assert.deepEqual(await received, messages);
  }
});

test('a damaged header fails the receive, and nothing is written', async (t) => {
  const parents = await placedRanks(t, 'ab');
  const used = [...Array(Box.Data).keys()].filter((offset) => offset < Box.Apart || offset >= Box.Remaining);
  const flipped = fc.tuple(fc.constantFrom(...used), fc.nat(7)).map(([offset, bit]) => (frame) => {
    frame[offset] ^= 1 << bit;
  });
  const noise = fc
    .noBias(fc.uint8Array({ minLength: Box.Data, maxLength: Box.Data }))
    .map((bytes) => (frame) => frame.set(bytes));
  const cases = fc.sample(fc.tuple(lengths, fc.oneof(flipped, flipped, noise)), { seed: SEED, numRuns: 80 });
  const checks = [];
  for (const [length, damage] of cases) {
    const { receiver, fd } = await tap(t, parents);
    const frame = frameOf(2, bytesOf(length + 1, 1));
    damage(frame);
    writeSync(fd, frame);
    const memory = new Uint8Array(length + 1 + 2 * GUARD);
    const refused = (error) => error instanceof CollectiveError && ['Mismatch', 'RemoteError'].includes(error.code);
    const receiving = receiver.recv(memory.subarray(GUARD, -GUARD), 1);
    checks.push(assert.rejects(receiving, refused).then(() => assertFilled(memory, 0)));
  }
  await Promise.all(checks);
});

test('a value cannot announce a length that is not one, or is beyond the limit', async (t) => {
  const parents = await placedRanks(t, 'ab');
  const value = serialize('text');
  for (const announced of [value.length, -1, 0.5, Number.NaN, Infinity, 2 ** 53, 2 ** 40, value.length + 1]) {
    const { receiver, fd } = await tap(t, parents);
    writeSync(fd, frameOf(2, value, Kind.ValueMessage, announced));
    if (announced === value.length) assert.equal(await receiver.recvValue(1), 'text');
    else await failure(receiver.recvValue(1), 'RemoteError', /is damaged/, [1]);
  }
});
