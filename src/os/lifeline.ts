// A lifeline is a robust mutex in shared memory that a thread holds for as long as it lives. The kernel marks it when
// that thread ends, however it ends; a socket would stay open after a worker is terminated.
import { constants } from 'node:os';
import { bind, systemError } from './libc.js';

const PTHREAD_PROCESS_SHARED = 1;
const PTHREAD_MUTEX_ROBUST = 1;
const { EBUSY } = constants.errno;

const attributesInit = bind<[Int32Array]>('int pthread_mutexattr_init(void *)');
const setShared = bind<[Int32Array, number]>('int pthread_mutexattr_setpshared(void *, int)');
const setRobust = bind<[Int32Array, number]>('int pthread_mutexattr_setrobust(void *, int)');
const mutexInit = bind<[number, Int32Array]>('int pthread_mutex_init(uintptr_t, void *)');
const tryLock = bind<[number]>('int pthread_mutex_trylock(uintptr_t)');
const makeConsistent = bind<[number]>('int pthread_mutex_consistent(uintptr_t)');
const unlock = bind<[number]>('int pthread_mutex_unlock(uintptr_t)');

/** Takes the lifeline at `address`, which must stay mapped until it is dropped or the thread has ended. */
export function holdLifeline(address: number): void {
  const attributes = new Int32Array(16);
  const code =
    attributesInit(attributes) ||
    setShared(attributes, PTHREAD_PROCESS_SHARED) ||
    setRobust(attributes, PTHREAD_MUTEX_ROBUST) ||
    mutexInit(address, attributes) ||
    tryLock(address);
  if (code !== 0) throw systemError('pthread_mutex_init', code);
}

export function dropLifeline(address: number): void {
  unlock(address);
}

export function isHeld(address: number): boolean {
  if (tryLock(address) === EBUSY) return true;
  // Leave it plainly free, so that everyone else who asks gets the same answer.
  makeConsistent(address);
  unlock(address);
  return false;
}
