import { CollectiveError } from '../errors/collective-error.js';
import { bind, errno } from './libc.js';

const PR_SET_PDEATHSIG = 1;
const SIGKILL = 9;

/**
 * Has the kernel kill this process when `parent` ends, whatever this process is doing at the time.
 * The kernel watches the thread that started it, so the end of a worker that started it counts too.
 */
export function dieWithParent(parent: number): void {
  const prctl = bind<[number, number]>('int prctl(int option, unsigned long signal)');
  if (prctl(PR_SET_PDEATHSIG, SIGKILL) !== 0) {
    throw new CollectiveError('SystemError', `prctl(PR_SET_PDEATHSIG) failed with errno ${errno()}`);
  }
  // No signal comes for a parent that had already gone.
  if (process.ppid !== parent) process.kill(process.pid, SIGKILL);
}
