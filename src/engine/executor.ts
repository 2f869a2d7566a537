// Loads the executor, which is compiled from ./core, and gives it what it cannot do for itself.
import { readFileSync } from 'node:fs';
import { loadKernels } from '../kernels/load.js';
import { base, memory, views } from '../memory/window.js';
import { ring } from '../os/bell.js';
import { currentCore, yieldCore } from '../os/cores.js';
import { addressOf } from '../os/libc.js';
import { memcpy } from '../os/pages.js';
import { awaitUnsent, receive, send, sendParts } from '../os/socket.js';
import { Fault, Op } from '../plan/layout.js';
import { reachFar } from '../transports/neighbour.js';
import { Outcome } from './fixed.js';
import { keepResult } from './results.js';
import { endTiming, startTiming } from './timings.js';

const { f64 } = views;

interface Executor {
  advance(op: number, polls: number): Outcome;
  exchange(input: number, output: number, polls: number): Outcome;
  landingStep(op: number, from: number): number;
  noteCore(): void;
  refuseLeftover(op: number, peer: number): void;
  stepAfter(step: number): number;
}

function allocateOutput(op: number, count: number): boolean {
  try {
    const buffer = new ArrayBuffer(count * f64[op + Op.Width]);
    if (count > 0) f64[op + Op.Output] = addressOf(buffer) - base;
    keepResult(op, buffer);
    return true;
  } catch {
    return false;
  }
}

const { reduce, scale } = loadKernels(memory);
const host = {
  reduce,
  scale,
  base,
  // From WebAssembly, V8 calls a native function by a much slower route than from JavaScript.
  memcpy: (target: number, source: number, bytes: number) => memcpy(target, source, bytes),
  yieldCore: () => yieldCore(),
  currentCore: () => currentCore(),
  send,
  sendParts,
  receive,
  awaitUnsent,
  ring,
  reachFar,
  allocateOutput,
  startTiming,
  endTiming,
};
const module = new WebAssembly.Module(readFileSync(new URL('./executor.wasm', import.meta.url)));
const executor = new WebAssembly.Instance(module, { env: { memory }, 'host.js': host }).exports as unknown as Executor;

export const { exchange, noteCore, refuseLeftover } = executor;
const { advance, landingStep, stepAfter } = executor;

/** Advances an operation. A system call that fails is left in the record, like any other fault. */
export function tryAdvance(op: number, polls = 0): Outcome {
  try {
    return advance(op, polls);
  } catch {
    f64[op + Op.Fault] = Fault.System;
    return Outcome.Waiting;
  }
}

/** The steps that write the output, in the order of their blocks. */
export function landingSteps(op: number): number[] {
  const steps = [];
  for (let step = landingStep(op, op + Op.Steps); step !== 0; step = landingStep(op, stepAfter(step))) steps.push(step);
  return steps;
}
