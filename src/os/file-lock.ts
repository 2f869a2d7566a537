// Advisory locks on single bytes. They belong to an open file and not to a process, so they hold between threads too,
// and the kernel drops them when their holder ends. On a file system that has none, every one is granted.
import { constants } from 'node:os';
import { bind, errno } from './libc.js';

const F_OFD_SETLK = 37;

export const enum Lock {
  Shared,
  Exclusive,
  None,
}

const fcntl = bind<[number, number, BigInt64Array]>('int fcntl(int, int, void *)');

/** Changes the lock that `fd` has on a byte, unless somebody else's is in the way. */
export function tryLock(fd: number, byte: number, lock: Lock): boolean {
  // A struct flock: the type, the start, the length, and no pid.
  const request = BigInt64Array.of(BigInt(lock), BigInt(byte), 1n, 0n);
  return fcntl(fd, F_OFD_SETLK, request) === 0 || errno() !== constants.errno.EAGAIN;
}
