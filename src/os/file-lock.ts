// Advisory locks, which the kernel drops when their holder ends. On a file system that has none, every one is granted.
import { constants } from 'node:os';
import { bind, errno } from './libc.js';

const [LOCK_SH, LOCK_EX, LOCK_NB, LOCK_UN] = [1, 2, 4, 8];

const flock = bind<[number, number]>('int flock(int, int)');

/** Takes the only lock on a file, unless somebody else holds one. Either way it gives up the lock that it had. */
export function tryLockAlone(fd: number): boolean {
  flock(fd, LOCK_UN);
  return flock(fd, LOCK_EX | LOCK_NB) === 0 || errno() !== constants.errno.EWOULDBLOCK;
}

export function tryLockShared(fd: number): boolean {
  return flock(fd, LOCK_SH | LOCK_NB) === 0 || errno() !== constants.errno.EWOULDBLOCK;
}
