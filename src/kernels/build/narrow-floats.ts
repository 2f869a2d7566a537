// Conversions between float32 and the narrower floats. None does arithmetic on a float32 subnormal, which costs Intel
// processors over a hundred cycles, and none branches.
import type { FloatFormat } from '../table.js';
import { op, type Routine, type Wat } from './routine.js';
import { interleave, narrow } from './vectors.js';

const FLOAT32_BIAS = 127;
const FLOAT32_FRACTION_BITS = 23;
/** The fraction bits in the high half of a float32, which is a bfloat16. */
const HIGH_FRACTION_BITS = 7;

const isBfloat16 = (format: FloatFormat) => format.bias === FLOAT32_BIAS;
const isFloat8 = (format: FloatFormat) => format.exponentBits + format.fractionBits === 7;

function float32Bits(value: number): number {
  return new Uint32Array(Float32Array.of(value).buffer)[0];
}

/** The first magnitude that is not finite. */
export function overflowCode({ exponentBits, fractionBits, infinity }: FloatFormat): number {
  return 2 ** (exponentBits + fractionBits) - (infinity ? 2 ** fractionBits : 1);
}

/** The value of a magnitude, were every exponent finite. */
function finiteValue({ fractionBits, bias }: FloatFormat, code: number): number {
  const steps = Math.max((code >> fractionBits) - 1, 0);
  return (code - (steps << fractionBits)) * 2 ** (steps + 1 - bias - fractionBits);
}

function widenBfloat16(code: Routine, bits: Wat): Wat[] {
  return interleave(2, code.constant('i32x4', 0), bits);
}

/**
 * Moves the magnitude to the top of float32's range, where Infinity and NaN line up, and scales it back with a signed
 * factor. A subnormal gains an implicit one on the way: twice the value less the smallest normal takes that out, and is
 * the smaller of the two for subnormals alone.
 */
function widenFloat16(code: Routine, { exponentBits, fractionBits, bias }: FloatFormat, bits: Wat): Wat[] {
  const words = (value: number) => code.constant('i16x8', value);
  const shift = fractionBits - HIGH_FRACTION_BITS;
  const raise = 256 - 2 ** exponentBits;
  const magnitude = op('v128.and', bits, words(0x7fff));
  const high = code.hold(op('v128.or', op('i16x8.shr_u', magnitude, shift), words(raise << HIGH_FRACTION_BITS)));
  const low = code.hold(op('i16x8.shl', bits, 16 - shift));
  const factor = words(float32Bits(2 ** (FLOAT32_BIAS - bias - raise)) >>> 16);
  const factors = widenBfloat16(code, code.hold(op('v128.or', op('v128.xor', bits, magnitude), factor)));
  const smallestNormal = code.constant('i32x4', (raise + 1) << FLOAT32_FRACTION_BITS);
  return interleave(2, low, high).map((half, index) => {
    const raised = code.hold(half);
    const subnormal = op('f32x4.sub', op('f32x4.add', raised, raised), smallestNormal);
    return op('f32x4.mul', op('f32x4.pmin', raised, subnormal), factors[index]);
  });
}

/**
 * Builds both bytes of a bfloat16 as if every value were normal, then corrects them from two tables. Rotating the
 * magnitude brings the non-finite values and the subnormals into the 16 entries that a swizzle has; the rest get zero.
 */
function widenFloat8(code: Routine, format: FloatFormat, bits: Wat): Wat[] {
  const bytes = (...values: number[]) => code.constant('i8x16', ...values);
  const shift = HIGH_FRACTION_BITS - format.fractionBits;
  const overflow = overflowCode(format);
  const rebias = (FLOAT32_BIAS - format.bias) << HIGH_FRACTION_BITS;
  const entries = Array.from({ length: 16 }, (_, index) => {
    const magnitude = (index + overflow) & 0x7f;
    const special = magnitude === overflow && format.infinity ? 0x7f80 : 0x7fc0;
    const right = magnitude < overflow ? float32Bits(finiteValue(format, magnitude)) >>> 16 : special;
    return right ^ ((magnitude << shift) + rebias);
  });
  const magnitude = code.hold(op('v128.and', bits, bytes(0x7f)));
  const index = code.hold(op('v128.and', op('i8x16.sub', bits, bytes(overflow)), bytes(0x7f)));
  const corrected = (value: Wat, position: number) =>
    op('v128.xor', value, op('i8x16.swizzle', bytes(...entries.map((entry) => (entry >> position) & 0xff)), index));
  // x64 has no byte shifts: shifting wider lanes and masking is the quick way.
  const low = op('v128.and', op('i16x8.shl', bits, shift), bytes((0xff << shift) & 0xff));
  const exponent = op('v128.and', op('i16x8.shr_u', bits, 8 - shift), bytes(0x7f >> (8 - shift)));
  const high = op('v128.or', op('i8x16.add', exponent, bytes(rebias >> 8)), op('v128.xor', bits, magnitude));
  const halves = interleave(1, code.hold(corrected(low, 0)), code.hold(corrected(high, 8)));
  return halves.flatMap((half) => widenBfloat16(code, code.hold(half)));
}

/** The float32 vectors that a vector of narrow floats holds, in order. */
export function widenFloats(code: Routine, format: FloatFormat, vector: Wat): Wat[] {
  const bits = code.hold(vector);
  if (isBfloat16(format)) return widenBfloat16(code, bits);
  return isFloat8(format) ? widenFloat8(code, format, bits) : widenFloat16(code, format, bits);
}

function roundBfloat16(code: Routine, floats: Wat[]): Wat {
  const rounded = floats.map((value) => {
    const odd = op('v128.and', op('i32x4.shr_u', value, 16), code.constant('i32x4', 1));
    const sum = op('i32x4.add', op('i32x4.add', value, code.constant('i32x4', 0x7fff)), odd);
    return code.hold(op('i32x4.shr_s', sum, 16));
  });
  // Rounding could carry a NaN's payload away.
  const nans = floats.map((value) => op('f32x4.ne', value, value));
  return op('v128.or', narrow(4, rounded)[0], narrow(4, nans)[0]);
}

/**
 * Adds a power of two so large that the sum's last bit is the format's last bit, which makes the processor round. The
 * sum has the exponent in its high half and the significand in its low half, and a dot product joins them. A NaN comes
 * out too large, and saturates to the all-ones magnitude.
 */
function roundByAdding(code: Routine, format: FloatFormat, floats: Wat[]): Wat {
  const words = (value: number) => code.constant('i32x4', value);
  const smallestExponent = FLOAT32_BIAS + 1 - format.bias;
  const dropped = FLOAT32_FRACTION_BITS - format.fractionBits;
  const limit = words(float32Bits(finiteValue(format, overflowCode(format))));
  const sums = floats.map((value) => {
    const magnitude = op('v128.and', value, words(0x7fffffff));
    const clamped = code.hold(op(format.infinity ? 'f32x4.pmin' : 'i32x4.min_s', magnitude, limit));
    const exponent = op('v128.and', clamped, words(0xff << FLOAT32_FRACTION_BITS));
    const normal = op('i32x4.max_s', exponent, words(smallestExponent << FLOAT32_FRACTION_BITS));
    return code.hold(op('f32x4.add', clamped, op('i32x4.add', normal, words(dropped << FLOAT32_FRACTION_BITS))));
  });
  const shift = Math.abs(HIGH_FRACTION_BITS - format.fractionBits);
  const excess = (smallestExponent + dropped) << HIGH_FRACTION_BITS;
  const signs = narrow(4, floats);

  if (!isFloat8(format)) {
    const weights = code.constant('i16x8', 1, 1 << shift);
    const codes = sums.map((sum) => op('i32x4.sub', op('i32x4.dot_i16x8_s', sum, weights), words(excess << shift)));
    return op('v128.or', narrow(4, codes)[0], op('v128.and', signs[0], code.constant('i16x8', 0x8000)));
  }
  const joined = sums.map((sum) => {
    // The low half of a NaN must not count as negative.
    const halves = format.infinity ? op('i16x8.max_s', sum, words(0)) : sum;
    return op('i32x4.dot_i16x8_s', halves, code.constant('i16x8', 1 << shift, 1));
  });
  const codes = narrow(4, joined).map((value) =>
    op('i16x8.shr_u', op('i16x8.sub', value, code.constant('i16x8', excess)), shift),
  );
  return op('v128.or', narrow(2, codes)[0], op('v128.and', narrow(2, signs)[0], code.constant('i8x16', 0x80)));
}

/** Rounds float32 vectors, to nearest with ties to even, into one vector of narrow floats. */
export function roundFloats(code: Routine, format: FloatFormat, vectors: Wat[]): Wat {
  const floats = vectors.map((vector) => code.hold(vector));
  return isBfloat16(format) ? roundBfloat16(code, floats) : roundByAdding(code, format, floats);
}
