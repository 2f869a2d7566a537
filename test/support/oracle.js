// The arithmetic of the collectives as plain loops. It shares no code with the library, so that each checks the other.
import assert from 'node:assert/strict';

const integer = (array, signed) => ({ array, signed, bits: array.BYTES_PER_ELEMENT * 8 });
const float = (array, fractionBits, bias) => ({ ...integer(array, true), float: true, fractionBits, bias });
/** `finite` counts the magnitudes that are numbers; the next one means `overflow`, and any beyond it NaN. */
const narrow = (array, fractionBits, bias, finite, overflow) => ({
  ...float(array, fractionBits, bias),
  finite,
  overflow,
});

const TYPES = {
  int8: integer(Int8Array, true),
  uint8: integer(Uint8Array, false),
  int16: integer(Int16Array, true),
  uint16: integer(Uint16Array, false),
  int32: integer(Int32Array, true),
  uint32: integer(Uint32Array, false),
  int64: integer(BigInt64Array, true),
  uint64: integer(BigUint64Array, false),
  float16: narrow(Uint16Array, 10, 15, 0x7c00, Infinity),
  float32: float(Float32Array, 23, 127),
  float64: float(Float64Array, 52, 1023),
  bfloat16: narrow(Uint16Array, 7, 127, 0x7f80, Infinity),
  float8e4m3: narrow(Uint8Array, 3, 7, 0x7f, NaN),
  float8e5m2: narrow(Uint8Array, 2, 15, 0x7c, Infinity),
};

/** The names of all element types. */
export const DTYPES = Object.keys(TYPES);

/** The operators that a type supports. */
export function operatorsOf(dtype) {
  return ['sum', 'prod', 'min', 'max', 'avg', ...(TYPES[dtype].float ? [] : ['and', 'or', 'xor'])];
}

/** The constructor of the typed array that stores a type. */
export function arrayOf(dtype) {
  return TYPES[dtype].array;
}

/** A narrow float's magnitudes in ascending order, and the one that would follow the largest. */
function magnitudesOf(type) {
  type.magnitudes ??= Float64Array.from({ length: type.finite + 1 }, (_, code) => {
    const exponent = code >> type.fractionBits;
    const fraction = (code / 2 ** type.fractionBits) % 1;
    return exponent === 0 ? fraction * 2 ** (1 - type.bias) : (1 + fraction) * 2 ** (exponent - type.bias);
  });
  return type.magnitudes;
}

/** The value of a stored element: a number for floats, a bigint for integers. */
function read(type, element) {
  if (!type.float) return BigInt(element);
  if (!type.finite) return element;
  const signBit = 1 << (type.bits - 1);
  const code = element % signBit;
  if (code > type.finite) return NaN;
  const magnitude = code === type.finite ? type.overflow : magnitudesOf(type)[code];
  return element >= signBit ? -magnitude : magnitude;
}

/** Searches for the nearest narrow float; a tie goes to the even code. */
function nearestCode(type, value) {
  const signBit = 1 << (type.bits - 1);
  if (Number.isNaN(value)) return signBit - 1;
  const magnitudes = magnitudesOf(type);
  const magnitude = Math.abs(value);
  let below = 0;
  let above = type.finite;
  while (above - below > 1) {
    const middle = (below + above) >> 1;
    if (magnitudes[middle] <= magnitude) below = middle;
    else above = middle;
  }
  const halfway = (magnitudes[below] + magnitudes[above]) / 2;
  const code = magnitude < halfway || (magnitude === halfway && below % 2 === 0) ? below : above;
  return value < 0 || Object.is(value, -0) ? code + signBit : code;
}

/** The element that stores a value: rounded for floats, wrapped for integers. */
function write(type, value) {
  if (type.finite) return nearestCode(type, Math.fround(value));
  if (type.float) return type.bits === 32 ? Math.fround(value) : value;
  const wrapped = type.signed ? BigInt.asIntN(type.bits, BigInt(value)) : BigInt.asUintN(type.bits, BigInt(value));
  return type.bits === 64 ? wrapped : Number(wrapped);
}

/** An array of a type that holds these values, rounded or wrapped. */
export function fromValues(dtype, values) {
  return arrayOf(dtype).from(values, (value) => write(TYPES[dtype], value));
}

/** The values in an array of a type: numbers for floats, bigints for integers. */
export function toValues(dtype, array) {
  return Array.from(array, (element) => read(TYPES[dtype], element));
}

/** The largest finite value. */
function largestOf(type) {
  if (type.finite) return magnitudesOf(type)[type.finite - 1];
  if (type.float) return (2 - 2 ** -type.fractionBits) * 2 ** type.bias;
  return 2n ** BigInt(type.signed ? type.bits - 1 : type.bits) - 1n;
}

/** A seeded source of unsigned 32-bit numbers: a counter, scrambled. */
export function generator(seed) {
  const scramble = (word) => {
    const once = Math.imul(word ^ (word >>> 16), 0x7feb352d);
    const twice = Math.imul(once ^ (once >>> 15), 0x846ca68b);
    return (twice ^ (twice >>> 16)) >>> 0;
  };
  let counter = scramble(seed);
  return () => {
    counter = (counter + 0x9e3779b9) | 0;
    return scramble(counter);
  };
}

/** Signed powers of two: 33 of them multiply exactly in float32, and add exactly too. */
const EXACT_VALUES = [0.25, 0.5, 1, 1, 2, 4].flatMap((value) => [value, -value]);

function edgesOf(type) {
  const largest = largestOf(type);
  if (!type.float) return [0n, 1n, -1n, largest, largest - 1n, largest + 1n, largest / 2n + 1n];
  const normal = 2 ** (1 - type.bias);
  const subnormal = normal * 2 ** -type.fractionBits;
  return [0, NaN, Infinity, largest, normal, subnormal, normal - subnormal].flatMap((value) => [value, -value]);
}

/**
 * A seeded array. One element in 16 is an edge: an extreme, a zero, a subnormal, an infinity or NaN. With `exact`, floats
 * are instead small values whose sums and products over up to 33 ranks are the same in any order.
 */
export function randomArray(dtype, length, seed, { exact = false } = {}) {
  const type = TYPES[dtype];
  const array = new type.array(length);
  const next = generator(seed);
  const plain = exact && type.float;
  const choices = fromValues(dtype, plain ? EXACT_VALUES : edgesOf(type));
  const bytes = new Uint8Array(array.buffer);
  if (!plain) for (let index = 0; index < bytes.length; index++) bytes[index] = next();
  for (let index = 0; index < length; index++) {
    const kind = plain ? 0 : next() % 16;
    if (kind === 0) array[index] = choices[next() % choices.length];
    // Random bits lie too far apart for their sums to round, so most floats are of like size.
    else if (type.float && kind > 3) array[index] = write(type, (next() - 2 ** 31) / 3e8);
  }
  return array;
}

const COMBINE = {
  sum: (a, b) => a + b,
  avg: (a, b) => a + b,
  prod: (a, b) => a * b,
  min: (a, b) => (typeof a === 'number' ? Math.min(a, b) : a - b < 0n ? a : b),
  max: (a, b) => (typeof a === 'number' ? Math.max(a, b) : a - b > 0n ? a : b),
  and: (a, b) => a & b,
  or: (a, b) => a | b,
  xor: (a, b) => a ^ b,
};

function identityOf(type, op) {
  const top = type.float && !Number.isNaN(type.overflow) ? Infinity : largestOf(type);
  const bottom = type.float ? -top : top + 1n;
  return write(type, { sum: 0, avg: 0, or: 0, xor: 0, prod: 1, and: -1, min: top, max: bottom }[op]);
}

/**
 * Reduces arrays in the order given. With none, gives `length` identities. Each input is first multiplied by its entry
 * in `scales`, if it has one, and rounded to the type.
 */
export function reduceOracle(dtype, op, inputs, { length = inputs[0].length, scales = [] } = {}) {
  const type = TYPES[dtype];
  const result = new type.array(length);
  if (inputs.length === 0) return result.fill(identityOf(type, op));
  const numeric = type.float ? Number : BigInt;
  const round = type.float && type.bits <= 32 ? Math.fround : (value) => value;
  const combine = COMBINE[op];
  const contribution = (rank, index) => {
    const value = read(type, inputs[rank][index]);
    return scales[rank] === undefined ? value : read(type, write(type, value * numeric(scales[rank])));
  };
  for (let index = 0; index < length; index++) {
    let total = contribution(0, index);
    for (let rank = 1; rank < inputs.length; rank++) total = round(combine(total, contribution(rank, index)));
    result[index] = write(type, op === 'avg' ? total / numeric(inputs.length) : total);
  }
  return result;
}

/** Asserts that two arrays of a type hold the same bits, except that any NaN equals any other. */
export function assertSame(dtype, actual, expected, label = dtype) {
  const type = TYPES[dtype];
  assert.ok(actual instanceof type.array, `${label}: got ${actual?.constructor.name}, expected ${type.array.name}`);
  assert.equal(actual.length, expected.length, `${label}: got ${actual.length} elements, expected ${expected.length}`);
  for (let index = 0; index < expected.length; index++) {
    if (Object.is(actual[index], expected[index])) continue;
    const [got, wanted] = [actual, expected].map((array) => read(type, array[index]));
    if (Object.is(got, wanted)) continue;
    const show = (value) => (Object.is(value, -0) ? '-0' : value);
    assert.fail(`${label}: element ${index} of ${expected.length} is ${show(got)}, expected ${show(wanted)}`);
  }
}
