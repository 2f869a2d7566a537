import { types } from 'node:util';
import { Scratch } from '../engine/fixed.js';
import { CollectiveError } from '../errors/collective-error.js';
import { invalid } from '../errors/invalid.js';
import { type DType, type ElementType, TYPE_NAMED } from '../kernels/table.js';
import { type Allocation, allocationOf } from '../memory/heap.js';
import { base, inWindow } from '../memory/window.js';
import { addressOf } from '../os/libc.js';
import type { Repeat } from './repeat.js';
import type { DeviceData, TypedArray } from './types.js';

const INFERRED: Readonly<Record<string, DType>> = {
  Int8Array: 'int8',
  Uint8Array: 'uint8',
  Uint8ClampedArray: 'uint8',
  Int16Array: 'int16',
  Uint16Array: 'uint16',
  Int32Array: 'int32',
  Uint32Array: 'uint32',
  BigInt64Array: 'int64',
  BigUint64Array: 'uint64',
  Float16Array: 'float16',
  Float32Array: 'float32',
  Float64Array: 'float64',
};

/** What `comm.alloc` was told a buffer holds, where the kind of array does not say. */
export const declaredTypes = new WeakMap<ArrayBufferLike, ElementType>();

let serials = 0;

/** A caller's array, checked and located. It keeps the array alive. */
export class Span {
  readonly array: TypedArray;
  readonly length: number;
  /** No other has had it, so it names this one without keeping its array alive. */
  readonly serial = ++serials;
  /** The type that the kind of array stores, and the one that it is taken to hold. */
  readonly storage: ElementType;
  readonly type: ElementType;
  readonly address: number;
  readonly end: number;
  /** The address as the executor takes it, or 0 outside the window. */
  readonly inside: number;
  /** It is inside, or can be copied to a tile by `set`. A `Float16Array`'s elements are not the bits that kernels store. */
  readonly reachable: boolean;
  readonly allocation: Allocation | undefined;
  /** Calls on this array, to make again without checking them again. */
  repeats: Repeat[] | undefined = undefined;
  /** If it is remembered and very short, its bits, for copying by a loop. */
  words: Int32Array | undefined = undefined;
  /** A promise of the array. Making one looks for `then`, which is slow on a typed array. */
  resolved: Promise<unknown> | undefined = undefined;

  constructor(value: unknown, name: string) {
    if (!types.isTypedArray(value)) {
      const hint = isDeviceData(value)
        ? ' here: a DeviceArray needs a communicator with a `device`, and no host array beside it'
        : '';
      throw invalid(name, `a typed array${hint}`, value);
    }
    const array = value as TypedArray;
    const { buffer, length } = array;
    if ((buffer as ArrayBuffer).resizable || (buffer as SharedArrayBuffer).growable) {
      throw new CollectiveError(
        'InvalidArgument',
        `\`${name}\` is on a resizable buffer; copy it to one of fixed length`,
      );
    }
    if (length === 0 && isDetached(buffer)) {
      throw new CollectiveError(
        'InvalidArgument',
        `\`${name}\` is detached: its buffer was transferred, or its WebAssembly memory grew`,
      );
    }
    this.array = array;
    this.length = length;
    this.storage = TYPE_NAMED[INFERRED[array[Symbol.toStringTag]]];
    this.address = length === 0 ? 0 : addressOf(buffer, array.byteOffset) - base;
    this.end = this.address + length * this.storage.bytes;
    this.inside = inWindow(this.address) ? this.address | 0 : 0;
    this.reachable = this.inside !== 0 || (array.byteLength <= Scratch.TileBytes && this.storage.name !== 'float16');
    this.allocation = allocationOf(buffer);
    const declared = this.allocation && declaredTypes.get(buffer);
    this.type = declared?.array === this.storage.array ? declared : this.storage;
  }

  /** Where peers find it in this thread's heap, or -1. */
  get heapOffset(): number {
    return this.allocation === undefined ? -1 : this.allocation.heapOffset(this.address);
  }

  overlaps(other: Span): boolean {
    return this.address < other.end && other.address < this.end && this.length > 0 && other.length > 0;
  }

  /** A new array of the same kind. */
  another(contents: number | ArrayBuffer): TypedArray {
    if (typeof contents === 'number') return this.another(new ArrayBuffer(contents * this.storage.bytes));
    if (Buffer.isBuffer(this.array)) return Buffer.from(contents);
    return new (Reflect.get(globalThis, this.array[Symbol.toStringTag]))(contents);
  }
}

function isDetached(buffer: ArrayBufferLike): boolean {
  try {
    new Uint8Array(buffer, 0, 0);
    return false;
  } catch {
    return true;
  }
}

export const remembered = new WeakMap<object, Span>();

/** Remembering an array costs several times as much as locating it, so only those that keep coming back should be. */
const CHANCE_OF_REMEMBERING = 1 / 16;

/** Up to here a loop beats `set`. */
const MAX_LOOPED_BYTES = 32;

/** While a call on a device is being checked, its arrays are looked for there. */
export const locator = { locate: undefined as typeof spanOf | undefined };

export function isDeviceData(value: unknown): boolean {
  return typeof (value as DeviceData | undefined)?.pointer === 'bigint';
}

/** An array of a list is remembered at once: a long list would otherwise take many calls to be known whole. */
export function listedSpan(value: unknown, name: string, index: number): Span {
  const known = locator.locate === undefined ? knownSpan(value) : undefined;
  if (known !== undefined) return known;
  const span = freshSpan(value, `${name}[${index}]`);
  if (locator.locate === undefined) remember(span);
  return span;
}

function knownSpan(value: unknown): Span | undefined {
  const known = remembered.get(value as object);
  // An array that has been detached since has no elements.
  return known !== undefined && known.length === (value as TypedArray).length ? known : undefined;
}

export function spanOf(value: unknown, name: string): Span {
  if (locator.locate !== undefined) return locator.locate(value, name);
  const known = knownSpan(value);
  if (known !== undefined) return known;
  const span = new Span(value, name);
  if (Math.random() < CHANCE_OF_REMEMBERING) remember(span);
  return span;
}

/** For an array that has just been made, and is not worth remembering. */
export function freshSpan(value: unknown, name: string): Span {
  return locator.locate?.(value, name) ?? new Span(value, name);
}

export function remember(span: Span): void {
  if (span.length === 0) return;
  const { buffer, byteOffset, byteLength } = span.array;
  if (byteLength <= MAX_LOOPED_BYTES && (byteOffset | byteLength) % 4 === 0) {
    span.words = new Int32Array(buffer, byteOffset, byteLength / 4);
  }
  span.repeats = [];
  remembered.set(span.array, span);
}

export function forget(span: Span): void {
  span.repeats = undefined;
  remembered.delete(span.array);
}
