import { isFloat32Array, isTypedArray } from 'node:util/types';
import { invalid } from '../errors/invalid.js';
import { type Kernels, loadKernels } from './load.js';
import { type ElementType, isNarrowFloat, kernelId, OPERATORS, TYPES } from './table.js';

/** The float types whose bits are stored in a `Uint16Array`. */
export type Float16Type = 'float16' | 'bfloat16';
/** The float types whose bits are stored in a `Uint8Array`. */
type Float8Type = 'float8e4m3' | 'float8e5m2';

type Values = Float32Array | Uint16Array | Uint8Array;

const NARROW_FLOATS = TYPES.filter(isNarrowFloat);
const SUM = OPERATORS.indexOf('sum');

// The private memory holds a table of two addresses, an input tile and an output tile.
const TILE = 4096;
const INPUT = 64;
const OUTPUT = INPUT + TILE * Float32Array.BYTES_PER_ELEMENT;

let workspace: { buffer: ArrayBufferLike; kernels: Kernels } | undefined;

function createWorkspace() {
  const memory = new WebAssembly.Memory({ initial: 1, maximum: 1, shared: true });
  new Uint32Array(memory.buffer).set([INPUT, OUTPUT]);
  return { buffer: memory.buffer, kernels: loadKernels(memory) };
}

/** A narrow float's accumulator is float32, so a sum of one source converts between the two. */
function convert<Output extends Values>(type: ElementType, input: Values, output: Output): Output {
  workspace ??= createWorkspace();
  const { buffer, kernels } = workspace;
  const encoding = isFloat32Array(input);
  const tile = (address: number, wide: boolean) =>
    new (wide ? Float32Array : type.bytes === 2 ? Uint16Array : Uint8Array)(buffer as ArrayBuffer, address, TILE);
  const inputTile = tile(INPUT, encoding);
  const outputTile = tile(OUTPUT, !encoding);
  for (let start = 0; start < input.length; start += TILE) {
    const count = Math.min(TILE, input.length - start);
    inputTile.set(input.subarray(start, start + count));
    kernels.reduce(kernelId(type, SUM), 0, 1, 1, count, encoding ? 1 : 0, encoding ? 0 : 1, 1);
    output.set(outputTile.subarray(0, count), start);
  }
  return output;
}

function narrowFloat(dtype: unknown): ElementType {
  const type = NARROW_FLOATS.find(({ name }) => name === dtype);
  if (!type) throw invalid('dtype', `one of ${NARROW_FLOATS.map(({ name }) => name).join(', ')}`, dtype);
  return type;
}

function toFloat32(values: ArrayLike<number>): Float32Array {
  if (isFloat32Array(values)) return values;
  if (typeof values !== 'object' || !Number.isSafeInteger(values?.length) || values.length < 0) {
    throw invalid('values', 'a Float32Array or another array of numbers', values);
  }
  const floats = new Float32Array(values.length);
  for (let index = 0; index < floats.length; index++) {
    const value = values[index];
    if (typeof value !== 'number') throw invalid(`values[${index}]`, 'a number', value);
    floats[index] = value;
  }
  return floats;
}

/**
 * Rounds float32 values to a narrow float type, to nearest with ties to even, and returns their bits. Other numbers are
 * rounded to float32 first. What is too large becomes Infinity, or NaN in `float8e4m3`, which has no Infinity.
 *
 * @example
 * const bits = encode([0.5, 1.5], 'bfloat16');
 * await comm.allReduce(bits, { dtype: 'bfloat16' });
 */
export function encode(values: ArrayLike<number>, dtype: Float16Type): Uint16Array<ArrayBuffer>;
export function encode(values: ArrayLike<number>, dtype: Float8Type): Uint8Array<ArrayBuffer>;
export function encode(values: ArrayLike<number>, dtype: Float16Type | Float8Type): Uint16Array | Uint8Array;
export function encode(values: ArrayLike<number>, dtype: Float16Type | Float8Type): Uint16Array | Uint8Array {
  const type = narrowFloat(dtype);
  const floats = toFloat32(values);
  return convert(type, floats, new type.array(floats.length) as Uint16Array | Uint8Array);
}

/**
 * The exact values of an array of narrow floats: a `Uint16Array` for the 16-bit types, a `Uint8Array` for the 8-bit ones.
 *
 * @example
 * decode(Uint16Array.of(0x3c00), 'float16'); // Float32Array [ 1 ]
 */
export function decode(array: Uint16Array | Uint8Array, dtype: Float16Type | Float8Type): Float32Array<ArrayBuffer> {
  const type = narrowFloat(dtype);
  if (!isTypedArray(array) || array[Symbol.toStringTag] !== type.array.name) {
    throw invalid('array', `a ${type.array.name} that holds the bits of ${type.name} values`, array);
  }
  return convert(type, array, new Float32Array(array.length));
}
