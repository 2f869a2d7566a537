import { AssertionError } from 'node:assert';
import { types } from 'node:util';
import { invalid } from '../errors/invalid.js';

/** Any typed array. */
export interface Elements {
  readonly length: number;
  [index: number]: number | bigint;
}

/** The value at each index, or one value for all. It is rounded or wrapped as the array's type would store it. */
export type Pattern = number | bigint | ((index: number) => number | bigint);

export interface VerifyOptions {
  /** The absolute error allowed in floats; 1e-5 by default. Integers are compared exactly. */
  tolerance?: number;
  /** Checks only this many elements from the start. By default, or with 0, all are checked. */
  samples?: number;
}

interface WrongElement {
  readonly index: number;
  readonly actual: number | bigint;
  readonly expected: number | bigint;
}

function valuesOf(array: Elements, pattern: Pattern): (index: number) => number | bigint {
  // An empty array would pass any check.
  if (!types.isTypedArray(array) || array.length === 0) throw invalid('array', 'a typed array with elements', array);
  const convert = typeof array[0] === 'bigint' ? BigInt : Number;
  return (index) => {
    const value = typeof pattern === 'function' ? pattern(index) : pattern;
    if (typeof value === 'number' || typeof value === 'bigint') return convert(value);
    throw invalid('pattern', 'a number, a bigint, or a function that returns one', value);
  };
}

/** Fills `array` with a pattern, and returns it. */
export function fillPattern<T extends Elements>(array: T, pattern: Pattern): T {
  const valueAt = valuesOf(array, pattern);
  for (let index = 0; index < array.length; index++) array[index] = valueAt(index);
  return array;
}

/** The first element that differs from the pattern, if any does. NaN matches only NaN. */
export function findWrong(array: Elements, pattern: Pattern, options: VerifyOptions = {}): WrongElement | undefined {
  const valueAt = valuesOf(array, pattern);
  const { tolerance = 1e-5, samples = 0 } = options;
  if (!(tolerance >= 0)) throw invalid('tolerance', 'a number from 0 up', tolerance);
  if (!Number.isInteger(samples) || samples < 0) throw invalid('samples', 'a whole number', samples);
  const isFloat = String(Reflect.get(array, Symbol.toStringTag)).startsWith('Float');
  // A Buffer's own `slice` would not copy.
  const cell: Elements = Uint8Array.prototype.slice.call(array, 0, 1);
  const count = Math.min(samples || Infinity, array.length);
  for (let index = 0; index < count; index++) {
    cell[0] = valueAt(index);
    const actual = array[index];
    const expected = cell[0];
    if (Object.is(actual, expected) || (isFloat && Math.abs(Number(actual) - Number(expected)) <= tolerance)) continue;
    return { index, actual, expected };
  }
  return undefined;
}

/** Throws an `AssertionError` that gives the first wrong index and both values. */
export function verifyPattern(array: Elements, pattern: Pattern, options?: VerifyOptions): void {
  const wrong = findWrong(array, pattern, options);
  if (!wrong) return;
  const { index, actual, expected } = wrong;
  const message = `Element ${index} of ${array.length} is ${actual}, not ${expected}`;
  throw new AssertionError({ message, actual, expected, operator: 'verifyPattern', stackStartFn: verifyPattern });
}
