import { closeSync, constants, openSync } from 'node:fs';
import { bind, check } from './libc.js';

const TIOCNOTTY = 0x5422;

/**
 * Gives this process a group of its own and no controlling terminal, as a new session would. But the scheduler may
 * treat each session as a group, between which yielding does nothing: a call on shared cores then takes a millisecond.
 */
export function leadGroup(): void {
  check('setpgid', bind<[number, number]>('int setpgid(int, int)')(0, 0));
  try {
    const terminal = openSync('/dev/tty', constants.O_RDONLY | constants.O_NONBLOCK);
    bind<[number, number]>('int ioctl(int, unsigned long)')(terminal, TIOCNOTTY);
    closeSync(terminal);
  } catch {
    // It has none.
  }
}
