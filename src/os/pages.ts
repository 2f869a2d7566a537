import { bind, check, close, keep, systemError } from './libc.js';

/** The largest page size that Linux uses on x64 and arm64, so a multiple of the real one. */
export const PAGE = 64 * 1024;

export const HUGE_PAGE = 2 * 2 ** 20;

const READ_WRITE = 0x3;
const MAP_SHARED = 0x1;
const MAP_PRIVATE_ANONYMOUS_NORESERVE = 0x2 | 0x20 | 0x4000;
const MAP_FIXED = 0x10;
const MREMAP_MAYMOVE_FIXED = 0x3;
const MFD_CLOEXEC = 0x1;
const FALLOC_KEEP_SIZE_PUNCH_HOLE = 0x3;

const MADV_POPULATE_WRITE = 23;
const MADV_COLLAPSE = 25;

type Offset = number | bigint;

const mmap = bind<[number, number, number, number, number, Offset]>(
  'intptr_t mmap(uintptr_t, size_t, int, int, int, int64_t)',
);
const mremap = bind<[number, number, number, number, number]>(
  'intptr_t mremap(uintptr_t, size_t, size_t, int, uintptr_t)',
);
const madvise = bind<[number, number, number]>('int madvise(uintptr_t, size_t, int)');
const memfdCreate = bind<[string, number]>('int memfd_create(const char *, unsigned int)');
const ftruncate = bind<[number, Offset]>('int ftruncate(int, int64_t)');
const fallocate = bind<[number, number, Offset, number]>('int fallocate(int, int, int64_t, int64_t)');

export const memcpy = bind<[target: number, source: number, bytes: number], void>(
  'void memcpy(uintptr_t, uintptr_t, size_t)',
);
export const munmap = bind<[address: number, bytes: number]>('int munmap(uintptr_t, size_t)');

export function roundUp(value: number, unit: number): number {
  return Math.ceil(value / unit) * unit;
}

/** A nameless, sparse file in memory: only touched pages cost anything, and it vanishes with its last user. */
export function createMemoryFile(label: string, bytes: Offset): number {
  const fd = keep(check('memfd_create', memfdCreate(label, MFD_CLOEXEC)));
  if (ftruncate(fd, bytes) === 0) return fd;
  const error = systemError('ftruncate');
  close(fd);
  throw error;
}

/** Maps part of a file over `address`, or anywhere if that is 0. */
export function mapFile(address: number, bytes: number, fd: number, offset: Offset): number {
  return check('mmap', mmap(address, bytes, READ_WRITE, MAP_SHARED | (address ? MAP_FIXED : 0), fd, offset));
}

/** Maps private zero pages over `address`, or anywhere if that is 0. */
export function mapZeros(address: number, bytes: number): number {
  const flags = MAP_PRIVATE_ANONYMOUS_NORESERVE | (address ? MAP_FIXED : 0);
  return check('mmap', mmap(address, bytes, READ_WRITE, flags, -1, 0));
}

/** Backs an aligned shared mapping with huge pages now, as far as the kernel (6.1 or later) can. */
export function useHugePages(address: number, bytes: number): void {
  // The kernel collapses only a range that has a page in it.
  for (let page = address; page + HUGE_PAGE <= address + bytes; page += HUGE_PAGE) {
    if (madvise(page, 1, MADV_POPULATE_WRITE) !== 0 || madvise(page, HUGE_PAGE, MADV_COLLAPSE) !== 0) return;
  }
}

/** Swaps shared pages for a private copy at the same address. */
export function makePrivate(address: number, bytes: number): void {
  const copy = mapZeros(0, bytes);
  memcpy(copy, address, bytes);
  check('mremap', mremap(copy, bytes, bytes, MREMAP_MAYMOVE_FIXED, address));
}

/** Gives part of a memory file back to the system, in every process that maps it. It then reads as zeros. */
export function discard(fd: number, offset: Offset, bytes: number): void {
  check('fallocate', fallocate(fd, FALLOC_KEEP_SIZE_PUNCH_HOLE, offset, bytes));
}
