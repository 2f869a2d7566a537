// What a trace needs of a plan besides its fingerprint, as one number: a collective's algorithm, or a message's lane.
import { ALGORITHMS } from '../config/selection.js';
import { ANY } from '../plan/step.js';

const WAYS: readonly string[] = ['Direct', ...ALGORITHMS];

export function collectiveLabel(algorithm: string, variant: string): number {
  return WAYS.indexOf(algorithm === 'DDA' ? variant : algorithm);
}

export function messageLabel(sends: boolean, peer: number): number {
  return -1 - 2 * (peer - ANY) - Number(sends);
}

export function algorithmOf(label: number): string {
  return WAYS[Math.max(label, 0)];
}

/** Calls in one lane run one after another. All collectives are in lane 0. */
export function laneOf(label: number): number {
  return Math.max(-label, 0);
}

export function routeOf(lane: number): { sends: boolean; peer: number } {
  return { sends: lane % 2 === 0, peer: ((lane - 1) >> 1) + ANY };
}
