import { encode, type TypedArray } from '../../index.js';
import { type ElementType, isNarrowFloat } from '../../kernels/table.js';
import type { Segment } from './collectives.js';
import type { Operator } from './options.js';

/** Inputs repeat after this many elements. It is prime, so that no misplaced block or slice lands on equal values. */
const PERIOD = 4093;
const FACTORS = [1, -1, 2, 0.5];

/** The bytes of an array. */
export const bytesOf = (array: TypedArray) => Buffer.from(array.buffer, array.byteOffset, array.byteLength);

/** What a rank's input is multiplied by in `mulsum`. */
export const scaleOf = (rank: number) => 1 + (rank % 2);

function hash(...keys: number[]): number {
  let state = 0x9e3779b9;
  for (const key of keys) {
    state = Math.imul(state ^ key, 0x85ebca6b);
    state = Math.imul(state ^ (state >>> 15), 0xc2b2ae35);
    state ^= state >>> 13;
  }
  return state >>> 0;
}

/** Reduces numbers or bigints: the arithmetic is spelt the same for both, so the types pretend that all are numbers. */
function reduce(operator: Operator, values: number[], like: (value: number) => number): number {
  const fold = (combine: (a: number, b: number) => number) => values.reduce(combine);
  switch (operator) {
    case 'sum':
      return fold((a, b) => a + b);
    case 'avg':
      return fold((a, b) => a + b) / like(values.length);
    case 'mulsum':
      return values.reduce((total, value, rank) => total + value * like(scaleOf(rank)), like(0));
    case 'prod':
      return fold((a, b) => a * b);
    case 'min':
      return values.toSorted((a, b) => Number(a - b))[0];
    case 'max':
      return values.toSorted((a, b) => Number(b - a))[0];
    case 'and':
      return fold((a, b) => a & b);
    case 'or':
      return fold((a, b) => a | b);
    case 'xor':
      return fold((a, b) => a ^ b);
  }
}

/**
 * Pseudo-random inputs for every rank, and the results that they must give. Floats are small integers, or powers of two
 * in a product, so that every order of reduction gives the same bits and results can be compared exactly.
 */
export class TestData {
  readonly #type: ElementType;
  readonly #operator: Operator;
  readonly #size: number;
  readonly #seed: number;
  readonly #period: number;
  readonly #patterns = new Map<Segment['source'], Buffer>();

  /** `length` is that of the longest input. */
  constructor(type: ElementType, operator: Operator, size: number, length: number, seed: number) {
    this.#type = type;
    this.#operator = operator;
    this.#size = size;
    this.#seed = seed;
    this.#period = Math.max(1, Math.min(PERIOD, length));
  }

  /** Writes a rank's input. */
  fill(data: TypedArray, rank: number): void {
    bytesOf(data).fill(this.#pattern(rank, 0));
  }

  /** Makes every element of a result wrong, so that one which is never written cannot pass. */
  spoil(out: TypedArray, expected: readonly Segment[]): void {
    for (const segment of expected) {
      this.#bytesAt(out, segment).fill(this.#pattern(segment.source, segment.from).map((byte) => ~byte));
    }
  }

  /** How many elements of a result differ from what is expected. */
  countWrong(out: TypedArray, expected: readonly Segment[]): number {
    const { bytes } = this.#type;
    let wrong = 0;
    for (const segment of expected) {
      const actual = this.#bytesAt(out, segment);
      const pattern = this.#pattern(segment.source, segment.from);
      for (let start = 0; start < actual.length; start += pattern.length) {
        const length = Math.min(pattern.length, actual.length - start);
        if (pattern.compare(actual, start, start + length, 0, length) === 0) continue;
        for (let at = 0; at < length; at += bytes) {
          if (pattern.compare(actual, start + at, start + at + bytes, at, at + bytes) !== 0) wrong++;
        }
      }
    }
    return wrong;
  }

  #bytesAt(out: TypedArray, { at, length }: Segment): Buffer {
    return bytesOf(out.subarray(at, at + length));
  }

  /** The bytes of one period of a source, starting at its element `from`. */
  #pattern(source: Segment['source'], from: number): Buffer {
    const pattern = this.#patterns.get(source) ?? this.#generate(source);
    this.#patterns.set(source, pattern);
    const start = (from % this.#period) * this.#type.bytes;
    return Buffer.concat([pattern.subarray(start), pattern.subarray(0, start)]);
  }

  #generate(source: Segment['source']): Buffer {
    const type = this.#type;
    const values = Array.from({ length: this.#period }, (_, index) => {
      if (source !== 'reduction') return this.#element(source, index);
      const inputs = Array.from({ length: this.#size }, (_, rank) => this.#element(rank, index));
      return reduce(this.#operator, inputs as number[], (type.float ? Number : BigInt) as NumberConstructor);
    });
    if (isNarrowFloat(type)) return bytesOf(encode(values as number[], type.name as Parameters<typeof encode>[1]));
    const wide = !type.float && type.bytes === 8;
    const stored = type.float || wide ? values : values.map((value) => Number(BigInt.asIntN(32, value as bigint)));
    return bytesOf((type.array as Float64ArrayConstructor).from(stored as number[]));
  }

  #element(rank: number, index: number): number | bigint {
    const { format, signed, bytes } = this.#type;
    const random = hash(this.#seed, rank, index);
    if (!format) {
      // Odd factors keep a product that wraps from collapsing to zero.
      const bits = (BigInt(hash(random)) << 32n) | BigInt(random) | (this.#operator === 'prod' ? 1n : 0n);
      return signed ? BigInt.asIntN(bytes * 8, bits) : BigInt.asUintN(bytes * 8, bits);
    }
    if (this.#operator === 'prod') return FACTORS[random % FACTORS.length];
    const magnitude = 1 + ((random >>> 1) % 2 ** Math.min(format.fractionBits + 1, 10));
    return random & 1 ? -magnitude : magnitude;
  }
}
