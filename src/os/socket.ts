// TCP sockets by descriptor. An exchange takes a sixth of the time that it does through `node:net`.
import { constants } from 'node:os';
import { addressOf, bind, check, errno, keep } from './libc.js';

const MSG_TRUNC = 0x20;
const MSG_DONTWAIT_NOSIGNAL = 0x40 | 0x4000;
const F_DUPFD_CLOEXEC = 1030;
const [SIOCOUTQ, SIOCOUTQNSD] = [0x5411, 0x894b];
const [SOL_SOCKET, SO_KEEPALIVE] = [1, 9];
const [IPPROTO_IP, IP_TOS] = [0, 1];
const [IPPROTO_IPV6, IPV6_TCLASS] = [41, 67];
const [IPPROTO_TCP, TCP_KEEPIDLE, TCP_KEEPINTVL, TCP_KEEPCNT, TCP_INFO, TCP_NOTSENT_LOWAT] = [6, 4, 5, 6, 11, 25];
const TCP_CLOSE = 7;
const MAX_KEEPALIVE_SECONDS = 32_767;
const MAX_KEEPALIVE_PROBES = 127;
const { EAGAIN, EINTR } = constants.errno;

const libcSend = bind<[number, number, number, number]>('long send(int, uintptr_t, size_t, int)');
const libcRecv = bind<[number, number, number, number]>('long recv(int, uintptr_t, size_t, int)');
const sendmsg = bind<[number, number, number]>('long sendmsg(int, uintptr_t, int)');
const fcntl = bind<[number, number, number]>('int fcntl(int, int, int)');
const ioctl = bind<[number, number, Int32Array]>('int ioctl(int, unsigned long, void *)');
const setsockopt = bind<[number, number, number, Int32Array, number]>(
  'int setsockopt(int, int, int, void *, unsigned int)',
);
const getsockopt = bind<[number, number, number, ArrayBufferView, Int32Array]>(
  'int getsockopt(int, int, int, void *, void *)',
);

/** Transfers return their bytes, 0 at the end of the stream, or one of these. */
export const enum Transfer {
  WouldBlock = -1,
  Failed = -2,
}

function outcome(result: number): number {
  if (result >= 0) return result;
  const code = errno();
  return code === EAGAIN || code === EINTR ? Transfer.WouldBlock : Transfer.Failed;
}

export function send(fd: number, address: number, bytes: number): number {
  return outcome(libcSend(fd, address, bytes, MSG_DONTWAIT_NOSIGNAL));
}

// A msghdr in 32-bit words, of which only the address and the number of the parts are set.
const message = new Uint32Array(14);
const MESSAGE = addressOf(message.buffer);

/** Sends the `count` iovecs at `parts`. */
export function sendParts(fd: number, parts: number, count: number): number {
  message[4] = parts;
  message[5] = parts / 2 ** 32;
  message[6] = count;
  return outcome(sendmsg(fd, MESSAGE, MSG_DONTWAIT_NOSIGNAL));
}

export function receive(fd: number, address: number, bytes: number): number {
  return outcome(libcRecv(fd, address, bytes, MSG_DONTWAIT_NOSIGNAL));
}

/** Throws away up to so many bytes of input. */
export function discardInput(fd: number, bytes: number): number {
  return outcome(libcRecv(fd, 0, bytes, MSG_DONTWAIT_NOSIGNAL | MSG_TRUNC));
}

export function duplicate(fd: number): number {
  return keep(check('fcntl', fcntl(fd, F_DUPFD_CLOEXEC, 0)));
}

function setOption(fd: number, level: number, name: number, value: number): number {
  return setsockopt(fd, level, name, Int32Array.of(value), 4);
}

/** An IPv6 socket may carry IPv4, so it takes both; an IPv4 socket refuses the second. */
export function setTrafficClass(fd: number, value: number): void {
  check('setsockopt', setOption(fd, IPPROTO_IP, IP_TOS, value));
  setOption(fd, IPPROTO_IPV6, IPV6_TCLASS, value);
}

/** Has the kernel probe an idle connection about every `ms`. The peer's kernel answers even for a stopped process. */
export function startHeartbeats(fd: number, ms: number): void {
  const seconds = Math.min(Math.max(Math.floor(ms / 1000), 1), MAX_KEEPALIVE_SECONDS);
  setOption(fd, IPPROTO_TCP, TCP_KEEPIDLE, seconds);
  setOption(fd, IPPROTO_TCP, TCP_KEEPINTVL, seconds);
  setOption(fd, IPPROTO_TCP, TCP_KEEPCNT, MAX_KEEPALIVE_PROBES);
  setOption(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
}

// The start of a tcp_info: bytes for the state, and the retransmissions and probes that are unanswered; then words.
const info = new Uint32Array(16);
const infoBytes = new Uint8Array(info.buffer);
const UNACKNOWLEDGED = 6;
const LAST_ACK_RECEIVED = 14;

function readInfo(fd: number): void {
  info.fill(0);
  getsockopt(fd, IPPROTO_TCP, TCP_INFO, info, Int32Array.of(info.byteLength));
}

/** For how many ms the peer's host has acknowledged nothing, if it has been asked more than once; else 0. */
export function silenceOf(fd: number): number {
  readInfo(fd);
  return infoBytes[2] > 1 || infoBytes[3] > 1 ? info[LAST_ACK_RECEIVED] : 0;
}

/** Whether something is on the wire, or lost there. */
export function isInFlight(fd: number): boolean {
  readInfo(fd);
  return info[UNACKNOWLEDGED] > 0;
}

const queued = new Int32Array(1);

function queuedBytes(fd: number, which: number): number {
  return ioctl(fd, which, queued) === 0 ? queued[0] : 0;
}

function isBroken(fd: number): boolean {
  readInfo(fd);
  return infoBytes[0] === TCP_CLOSE;
}

/** Whether the peer's host has yet to acknowledge something, and still could. */
export function isDelivering(fd: number): boolean {
  return queuedBytes(fd, SIOCOUTQ) > 0 && !isBroken(fd);
}

/**
 * Positive if the kernel has put everything on the wire. Otherwise the socket polls as writable only once it has, until
 * this is called `again` and succeeds.
 */
export function awaitUnsent(fd: number, again: boolean): number {
  const sent = queuedBytes(fd, SIOCOUTQNSD) === 0;
  if (sent === Boolean(again)) setOption(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, sent ? 0 : 1);
  if (sent) return 1;
  // Since the first look, the peer may have taken the rest and left.
  return isBroken(fd) && queuedBytes(fd, SIOCOUTQNSD) > 0 ? Transfer.Failed : Transfer.WouldBlock;
}
