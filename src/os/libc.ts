import { closeSync, openSync } from 'node:fs';
import { getSystemErrorName } from 'node:util';
import { isMainThread } from 'node:worker_threads';
import koffi from 'koffi';
import { CollectiveError } from '../errors/collective-error.js';
import { checkPlatform } from './platform.js';

checkPlatform();

// Node has libc loaded already, whichever one it was built for.
const libc = koffi.load(null);

/** Binds a libc function. Pointers declared `uintptr_t` travel as plain numbers, the cheapest form. */
export function bind<Arguments extends unknown[], Result = number>(prototype: string): (...args: Arguments) => Result {
  return libc.func(prototype);
}

export const { errno } = koffi;
const strerror = bind<[number], string>('const char *strerror(int)');

/** The error for a call that has just failed. */
export function systemError(call: string, code: number = errno()): CollectiveError {
  const name = getSystemErrorName(-code);
  const advice = { EMFILE: '; raise `ulimit -n`', ENOMEM: '; free memory, or raise `ulimit -v` or vm.max_map_count' };
  return new CollectiveError(
    'SystemError',
    `${call} failed: ${strerror(code)} (${name})${advice[name as 'EMFILE'] ?? ''}`,
  );
}

/** Passes on the result of a call that reports failure as -1. */
export function check(call: string, result: number): number {
  if (result === -1) throw systemError(call);
  return result;
}

const O_CLOEXEC = 0x80000;
const closeDescriptor = bind<[number]>('int close(int)');
const dup3 = bind<[number, number, number]>('int dup3(int, int, int)');
const tracked = new Set<number>();

/**
 * Gives a new descriptor the number by which to use it from now on. A worker that is terminated runs no more code, but
 * Node closes the files that it opened, so there the descriptor takes the place of one of those.
 */
export function keep(fd: number): number {
  if (isMainThread) return fd;
  try {
    const place = openSync('/dev/null', 'r');
    dup3(fd, place, O_CLOEXEC);
    tracked.add(place);
    return place;
  } catch (error) {
    throw systemError('open', -((error as NodeJS.ErrnoException).errno as number));
  } finally {
    closeDescriptor(fd);
  }
}

export function close(fd: number): void {
  if (tracked.delete(fd)) closeSync(fd);
  else closeDescriptor(fd);
}

/** The address of an array's first element. V8 never moves the contents of an `ArrayBuffer`. */
export function addressOf(buffer: ArrayBufferLike, byteOffset = 0): number {
  return Number(koffi.address(new Uint8Array(buffer, byteOffset, 1)));
}

/** An `ArrayBuffer` over memory that it does not own. */
export function bufferAt(address: number, bytes: number): ArrayBuffer {
  return koffi.view(BigInt(address), bytes);
}
