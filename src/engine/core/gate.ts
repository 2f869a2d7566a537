// An operation on a mirror of device arrays goes only as far as the device's stream has copied, and says how far that
// may copy back. The gate lies outside the window.
import { Gate, Op } from '../../plan/layout.js';
import { Scratch } from '../fixed.js';
import { get } from './cells.js';
import { base, memcpy } from './host.js';

// The exchanges order the gate's words against the data.

export function roundsReady(op: i32): f64 {
  memcpy(base + (Scratch.Table as f64), get(op, Op.Gate) + (Gate.Ready as f64), 4);
  return atomic.xchg<i32>(Scratch.Table, 0) as f64;
}

export function reportRounds(op: i32, rounds: f64): void {
  atomic.xchg<i32>(Scratch.Table, rounds as i32);
  memcpy(get(op, Op.Gate) + (Gate.Done as f64), base + (Scratch.Table as f64), 4);
}
