// A bell is an eventfd: another process can ring it, which `Atomics.notify` cannot do.
import { bind, check, keep } from './libc.js';

const EFD_CLOEXEC_NONBLOCK = 0x80000 | 0x800;
export const POLLIN = 0x1;

const eventfd = bind<[number, number]>('int eventfd(unsigned int, int)');
const eventfdRead = bind<[number, BigUint64Array]>('int eventfd_read(int, void *)');
const eventfdWrite = bind<[number, number]>('int eventfd_write(int, uint64_t)');
const poll = bind<[number, number, number]>('int poll(uintptr_t, unsigned long, int)');

const rings = new BigUint64Array(1);

export function createBell(): number {
  return keep(check('eventfd', eventfd(0, EFD_CLOEXEC_NONBLOCK)));
}

export function ring(bell: number): void {
  eventfdWrite(bell, 1);
}

/** Sleeps until one of the pollfds at an address is ready or `ms` have passed, and says whether one is. */
export function awaitReady(pollfds: number, count: number, ms: number): boolean {
  return poll(pollfds, count, ms) > 0;
}

export function silence(bell: number): void {
  eventfdRead(bell, rings);
}
