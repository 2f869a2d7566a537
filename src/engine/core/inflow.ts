// Receiving on sockets. A frame is a mailbox's header and then its data. Short frames are read ahead into a buffer,
// several at a time; the data of a long one stays in the kernel until its step can say where it belongs.
import { Op, State } from '../../plan/layout.js';
import { Box, Frame, Sock } from '../../transports/layout.js';
import { get, int, set } from './cells.js';
import { base, receive } from './host.js';
import { copyBytes, copyVectors } from './move.js';
import { flushFresh } from './outflow.js';
import { descriptorOf, isOpen, isReady, POLLIN } from './socket.js';

function read(op: i32, socket: i32, address: f64, bytes: i32): i32 {
  flushFresh(op);
  if (!isOpen(socket, POLLIN)) return 0;
  const result = receive(descriptorOf(socket), base + address, bytes);
  return isReady(socket, result, POLLIN) ? result : 0;
}

function unread(socket: i32): i32 {
  return int(socket, Sock.End) - int(socket, Sock.Start);
}

function firstUnread(socket: i32): i32 {
  return int(socket, Sock.Buffer) + int(socket, Sock.Start);
}

function skip(socket: i32, bytes: i32): void {
  set(socket, Sock.Start, get(socket, Sock.Start) + (bytes as f64));
}

/** Says whether the buffer holds so many bytes, after trying for up to `ahead`. */
function fill(op: i32, socket: i32, bytes: i32, ahead: i32): boolean {
  const held = unread(socket);
  if (held >= bytes) return true;
  const buffer = int(socket, Sock.Buffer);
  if (get(socket, Sock.Start) !== 0) copyVectors(buffer, firstUnread(socket), held);
  const end = held + read(op, socket, (buffer + held) as f64, ahead - held);
  set(socket, Sock.Start, 0);
  set(socket, Sock.End, end as f64);
  return end >= bytes;
}

export function headerOf(socket: i32): i32 {
  return (socket + Sock.Head) << 3;
}

/** Whether the next frame's header has come. `bytes` is the data that it should have, if that is known. */
export function hasHeader(op: i32, socket: i32, bytes: i32): boolean {
  if (get(socket, Sock.HasHeader) !== 0) return true;
  if (!fill(op, socket, Box.Data, bytes > Frame.Short ? Box.Data : max<i32>(Box.Data + bytes, Frame.Batch)))
    return false;
  copyVectors(headerOf(socket), firstUnread(socket), Box.Data);
  skip(socket, Box.Data);
  set(socket, Sock.HasHeader, 1);
  return true;
}

/** Whether a frame's data has all come. If it is long, it goes to `place`, which must be the same on every try. */
export function hasData(op: i32, socket: i32, bytes: i32, place: f64): boolean {
  if (bytes <= Frame.Short) return fill(op, socket, bytes, max<i32>(bytes, Frame.Batch));
  // It is too late now to withdraw a receive.
  set(op, Op.State, State.Moving as f64);
  let landed = int(socket, Sock.Landed);
  if (landed === 0) {
    landed = min<i32>(unread(socket), bytes);
    copyBytes(place, firstUnread(socket) as f64, landed);
    skip(socket, landed);
  }
  if (landed < bytes) landed += read(op, socket, place + (landed as f64), bytes - landed);
  set(socket, Sock.Landed, landed as f64);
  return landed === bytes;
}

export function dataOf(socket: i32, bytes: i32, place: f64): f64 {
  return bytes <= Frame.Short ? (firstUnread(socket) as f64) : place;
}

export function finishFrame(socket: i32): void {
  const bytes = load<i32>(headerOf(socket), Box.Bytes);
  if (bytes <= Frame.Short) skip(socket, bytes);
  set(socket, Sock.HasHeader, 0);
  set(socket, Sock.Landed, 0);
}
