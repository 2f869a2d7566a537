// Operations that have been called but cannot go into their stream yet. The scheduler says why, and lets them go.
import type { DeviceOperation } from './device-operation.js';
import type { Timeline } from './timeline.js';

/** In call order. */
export const held = new Set<DeviceOperation>();

/** Staged operations that learn what they receive only on arrival, and put it in the stream then. */
export const arriving = new Set<DeviceOperation>();

export function heldOn(timeline: Timeline): DeviceOperation[] {
  return [...held, ...arriving].filter((operation) => operation.timeline === timeline);
}

/** Refuses to do something to an array out of turn. */
export function checkNotHeld(range: { readonly address: number; readonly end: number }, action: string): void {
  for (const operation of [...held, ...arriving]) {
    const { inputs, outputs } = operation.call;
    const overlaps = [...inputs, ...outputs].some(({ address, end }) => address < range.end && range.address < end);
    if (overlaps) throw operation.inTheWay(action);
  }
}
