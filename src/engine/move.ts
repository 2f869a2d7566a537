// Moves the data of one chunk, once its operands have addresses.
import { loadKernels } from '../kernels/load.js';
import { inWindow, memory, views, base as windowBase } from '../memory/window.js';
import { memcpy as copyBytes } from '../os/pages.js';
import { Op, Piece } from '../plan/layout.js';
import { Fixed, Scratch } from './fixed.js';

const { i32, f64 } = views;
export const kernels = loadKernels(memory);
const { reduce, scale } = kernels;
const base = windowBase;
const memcpy = copyBytes;

const MAX_OPERANDS = 1024;

/** The addresses of the sources, then of the targets. Moving advances them. */
export const operands = new Float64Array(MAX_OPERANDS);
const at = operands;
/** For a target outside the window, the address inside that holds its result. */
const twins = new Float64Array(MAX_OPERANDS);

/** What is to be done with the operands. */
export const work = {
  sources: 0,
  targets: 0,
  partialSources: 0,
  partialTargets: 0,
  /** The divisor of a reduction, or 0 for a copy. */
  reduces: 0,
  /** Which operands are this rank's input and output, or -1. */
  input: -1,
  output: -1,
};

function copy(bytes: number): void {
  const source = at[0];
  for (let target = 1; target <= work.targets; target++) {
    if (at[target] !== source) memcpy(base + at[target], base + source, bytes);
    at[target] += bytes;
  }
  at[0] += bytes;
}

function reduceTile(op: number, count: number, scaled: boolean): void {
  const { sources, targets, partialSources, partialTargets } = work;
  const bytes = count * f64[op + Op.Width];
  const partialBytes = count * f64[op + Op.PartialWidth];
  const kernel = f64[op + Op.Kernel] | 0;

  for (let source = 0; source < sources; source++) {
    const length = source < partialSources ? partialBytes : bytes;
    const tile = Scratch.Address + source * Scratch.Stride;
    let address = at[source];
    at[source] += length;
    if (!inWindow(address)) {
      memcpy(base + tile, base + address, length);
      address = tile;
    }
    if (scaled && source === work.input) {
      scale(kernel >> 3, tile, address, count, f64[op + Op.Scale]);
      address = tile;
    }
    i32[Fixed.Table + source] = address;
  }

  // A target outside the window is copied afterwards from one of the same form inside, or else from a tile.
  let written = 0;
  let partialWritten = 0;
  let twin = -1;
  for (let target = 0; target < targets; target++) {
    const address = at[sources + target];
    if (target === partialTargets) twin = -1;
    if (inWindow(address) || twin < 0) {
      twin = inWindow(address) ? address : Scratch.Address + (sources + written) * Scratch.Stride;
      i32[Fixed.Table + sources + written++] = twin;
      if (target < partialTargets) partialWritten++;
    }
    twins[target] = twin;
  }

  reduce(kernel, Fixed.Table * 4, sources, written, count, partialSources, partialWritten, work.reduces);

  for (let target = 0; target < targets; target++) {
    const length = target < partialTargets ? partialBytes : bytes;
    const address = at[sources + target];
    if (twins[target] !== address) memcpy(base + address, base + twins[target], length);
    at[sources + target] += length;
  }
}

function moveRun(op: number, count: number): void {
  const scaled = work.input >= 0 && !Number.isNaN(f64[op + Op.Scale]);
  if (work.reduces === 0 && !scaled) return copy(count * f64[op + Op.Width]);

  let tiled = scaled;
  for (let operand = work.sources + work.targets - 1; operand >= 0; operand--) tiled ||= !inWindow(at[operand]);
  const widest = f64[op + (work.partialSources + work.partialTargets > 0 ? Op.PartialWidth : Op.Width)];
  const tile = tiled ? Scratch.TileBytes / widest : count;
  for (let left = count; left > 0; left -= tile) reduceTile(op, Math.min(left, tile), scaled);
}

/** The first array of the list that ends after `position`. */
function pieceAt(op: number, position: number): number {
  const pieces = f64[op + Op.Pieces] | 0;
  let low = 0;
  let high = f64[op + Op.PieceCount] - 1;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (f64[pieces + middle * Piece.Size + Piece.End] > position) high = middle;
    else low = middle + 1;
  }
  return pieces + low * Piece.Size;
}

/** Moves `count` elements. `position` is where they start in this rank's arrays, which matters if those are a list. */
export function move(op: number, position: number, count: number): void {
  if (f64[op + Op.PieceCount] === 0) return moveRun(op, count);

  const width = f64[op + Op.Width];
  const end = position + count;
  for (let piece = pieceAt(op, position), start = position; start < end; piece += Piece.Size) {
    const stop = Math.min(end, f64[piece + Piece.End]);
    if (work.input >= 0) at[work.input] = f64[piece + Piece.Input] + start * width;
    if (work.output >= 0) at[work.output] = f64[piece + Piece.Output] + start * width;
    moveRun(op, stop - start);
    start = stop;
  }
}
