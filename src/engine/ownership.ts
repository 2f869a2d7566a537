// One thread drives the engine at a time. The caller has it unless it offers it; an offer that the progress thread
// has not yet taken up costs almost nothing to make or to take back.
import { views } from '../memory/window.js';
import { Fixed } from './fixed.js';

const { i32 } = views;

export const enum Owner {
  Caller,
  Offered,
  Thread,
  /** The progress thread has it, and the caller has submitted more since it last looked. */
  ThreadWithMore,
  /** The progress thread has it, and the caller is waiting for it. */
  Wanted,
}

/** How the progress thread rests, which says how to get its attention. */
export const enum Resting {
  /** On the `Offers` word, until notified. */
  OnOffers = 0,
  /** On the bell. */
  OnBell = 1,
  /** With either: it looks for an offer every tick without being told. */
  Ticking = 2,
}

export function swapOwner(from: Owner, to: Owner): boolean {
  return Atomics.compareExchange(i32, Fixed.Owner, from, to) === from;
}
