import { bind, check } from './libc.js';

const schedGetaffinity = bind<[number, number, Uint8Array]>('int sched_getaffinity(int, size_t, void *)');

export const yieldCore = bind<[], void>('void sched_yield()');
export const currentCore = bind<[]>('int sched_getcpu()');

/** The cores that this thread may run on. */
export function usableCores(): number[] {
  const mask = new Uint8Array(1024);
  check('sched_getaffinity', schedGetaffinity(0, mask.length, mask));
  const cores: number[] = [];
  for (let core = 0; core < mask.length * 8; core++) if (mask[core >> 3] & (1 << (core & 7))) cores.push(core);
  return cores;
}
