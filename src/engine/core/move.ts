// Moves the data of one chunk, once its operands have addresses.
import { Op } from '../../plan/layout.js';
import { Scratch } from '../fixed.js';
import { get, int, low, set } from './cells.js';
import { base, memcpy, reduce, scale } from './host.js';

/** Up to here a loop copies in less time than it takes to reach libc. */
const SHORT_COPY_BYTES: i32 = 2048;

// What is to be done with the operands: the sources, then the targets.
let sources: i32 = 0;
let targets: i32 = 0;
let partialSources: i32 = 0;
let partialTargets: i32 = 0;
/** The divisor of a reduction, or 0 for a copy. */
let reduces: i32 = 0;
/** Which operands are this rank's input and output, or -1. */
let input: i32 = -1;
let output: i32 = -1;

function at(operand: i32): f64 {
  return get(Scratch.Operands, operand);
}

export function place(operand: i32, address: f64): void {
  set(Scratch.Operands, operand, address);
}

/** Moves this rank's own operands, if the step has any. */
export function placeOwn(inputAddress: f64, outputAddress: f64): void {
  if (input >= 0) place(input, inputAddress);
  if (output >= 0) place(output, outputAddress);
}

export function setTable(entry: i32, address: i32): void {
  store<i32>(entry << 2, address, Scratch.Table);
}

function inWindow(address: f64): boolean {
  return address >= 0 && address < 4294967296;
}

/**
 * Above 2 KiB glibc copies with `rep movsb`, which on AMD Zen 3 runs 20 times slower if the target lies just after the
 * source within a page. That is common, since large arrays start 16 bytes into one.
 */
export function copyBytes(target: f64, source: f64, bytes: i32): void {
  const distance = low(target - source) & 4095;
  const piece = distance > 0 && distance < 32 ? 2048 : bytes;
  for (let done = 0; done < bytes; done += piece) {
    memcpy(base + target + (done as f64), base + source + (done as f64), min<i32>(piece, bytes - done));
  }
}

/** The last vector may run over: all of the window is readable, and a mailbox is a whole number of them. */
export function copyVectors(target: i32, source: i32, bytes: i32): void {
  let done = 0;
  for (; done + 64 <= bytes; done += 64) {
    store<v128>(target + done, load<v128>(source + done));
    store<v128>(target + done, load<v128>(source + done, 16), 16);
    store<v128>(target + done, load<v128>(source + done, 32), 32);
    store<v128>(target + done, load<v128>(source + done, 48), 48);
  }
  for (; done < bytes; done += 16) store<v128>(target + done, load<v128>(source + done));
}

/** Copies exactly so many bytes. The two ranges are the same or apart. */
export function copyShort(target: i32, source: i32, bytes: i32): void {
  if (bytes >= 16) {
    copyVectors(target, source, bytes & ~15);
    store<v128>(target + bytes - 16, load<v128>(source + bytes - 16));
    return;
  }
  let done = 0;
  for (; done + 4 <= bytes; done += 4) store<i32>(target + done, load<i32>(source + done));
  for (; done < bytes; done++) store<u8>(target + done, load<u8>(source + done));
}

function tileOf(operand: i32): f64 {
  return (Scratch.Tiles + operand * Scratch.Stride) as f64;
}

function copy(bytes: i32): void {
  let source = at(0);
  const short = bytes <= SHORT_COPY_BYTES;
  for (let target = 1; target <= targets; target++) {
    const address = at(target);
    place(target, address + (bytes as f64));
    if (address === at(0)) continue;
    if (short && inWindow(address) && inWindow(source)) copyShort(low(address), low(source), bytes);
    else copyBytes(address, source, bytes);
    if (short && inWindow(address) && !inWindow(source)) source = address;
  }
  place(0, at(0) + (bytes as f64));
}

function reduceTile(op: i32, count: i32, scaled: boolean): void {
  const bytes = count * int(op, Op.Width);
  const partialBytes = count * int(op, Op.PartialWidth);
  const kernel = int(op, Op.Kernel);

  for (let source = 0; source < sources; source++) {
    const length = source < partialSources ? partialBytes : bytes;
    let address = at(source);
    place(source, address + (length as f64));
    if (!inWindow(address)) {
      const tile = tileOf(source) + ((low(address) & 63) as f64);
      copyBytes(tile, address, length);
      address = tile;
    }
    if (scaled && source === input) {
      const tile = tileOf(source) + ((low(address) & 63) as f64);
      scale(kernel >> 3, low(tile), low(address), count, get(op, Op.Scale));
      address = tile;
    }
    setTable(source, low(address));
  }

  // A target outside the window is copied afterwards from its twin: one of the same form inside, or else a tile.
  let written = 0;
  let partialWritten = 0;
  let twin: f64 = -1;
  for (let target = 0; target < targets; target++) {
    const address = at(sources + target);
    if (target === partialTargets) twin = -1;
    if (inWindow(address) || twin < 0) {
      twin = inWindow(address) ? address : tileOf(sources + written);
      setTable(sources + written++, low(twin));
      if (target < partialTargets) partialWritten++;
    }
    set(Scratch.Twins, target, twin);
  }

  reduce(kernel, Scratch.Table, sources, written, count, partialSources, partialWritten, reduces);

  for (let target = 0; target < targets; target++) {
    const length = target < partialTargets ? partialBytes : bytes;
    const address = at(sources + target);
    if (get(Scratch.Twins, target) !== address) copyBytes(address, get(Scratch.Twins, target), length);
    place(sources + target, address + (length as f64));
  }
}

/** No scale is NaN, which is not at least 0 in size. */
export function isScaled(op: i32): boolean {
  return abs<f64>(get(op, Op.Scale)) >= 0;
}

/** Moves elements that are contiguous in every operand, and advances the operands past them. */
export function moveRun(op: i32, count: i32): void {
  const scaled = input >= 0 && isScaled(op);
  if (reduces === 0 && !scaled) {
    copy(count * int(op, Op.Width));
    return;
  }
  let tiled = scaled;
  for (let operand = sources + targets - 1; operand >= 0; operand--) if (!inWindow(at(operand))) tiled = true;
  const widest = int(op, partialSources + partialTargets > 0 ? Op.PartialWidth : Op.Width);
  const tile = tiled ? Scratch.TileBytes / widest : count;
  for (let left = count; left > 0; left -= tile) reduceTile(op, min<i32>(left, tile), scaled);
}

export function describeSources(count: i32, partial: i32, local: i32, divisor: i32): void {
  sources = count;
  partialSources = partial;
  input = local;
  reduces = divisor;
}

export function describeTargets(count: i32, partial: i32, local: i32): void {
  targets = count;
  partialTargets = partial;
  output = local;
}
