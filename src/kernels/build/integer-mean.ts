// The exact mean of integers. SIMD has no integer division, but float64 holds any sum of 65,536 32-bit values.
import type { ElementType } from '../table.js';
import { get, op, type Routine, type Wat } from './routine.js';
import { integerShape, interleave, narrow, pairwise, shuffle, signOf } from './vectors.js';

/** Adding this to a whole float64 below 2^51 in magnitude leaves the integer in the low bits of the sum. */
const INTEGER_ANCHOR = 1.5 * 2 ** 52;

const anchor = (code: Routine) => code.constant('f64x2', INTEGER_ANCHOR);
const toFloat = (code: Routine, value: Wat) => op('f64x2.sub', op('i64x2.add', value, anchor(code)), anchor(code));
const toLow32 = (code: Routine, value: Wat) => op('f64x2.add', value, anchor(code));
const joinLow32 = (a: Wat, b: Wat) => shuffle(4, [0, 2, 4, 6], a, b);
const DIVISOR = op('f64.convert_i32_u', get('divisor'));
const PLACES = op('i32.ctz', get('divisor'));

/**
 * Divides and truncates. The reciprocal errs upward, so that an exact multiple never falls short, but by less than 2^-18
 * in a quotient of up to 2^32, while any other quotient is at least 2^-16 short of the next integer.
 */
function quotient(code: Routine, dividend: Wat): Wat {
  const reciprocal = code.invariant(op('f64x2.splat', op('f64.div', `(f64.const ${1 + 2 ** -51})`, DIVISOR)));
  return op('f64x2.trunc', op('f64x2.mul', dividend, reciprocal));
}

export function extend(code: Routine, bytes: number, sign: string, vector: Wat): Wat[] {
  const held = code.hold(vector);
  return ['low', 'high'].map((half) =>
    op(`${integerShape(bytes * 2)}.extend_${half}_${integerShape(bytes)}_${sign}`, held),
  );
}

/** The accumulators of a vector of integers, in order. */
export function widenIntegers(code: Routine, type: ElementType, vector: Wat): Wat[] {
  if (type.bytes === 8) {
    const held = code.hold(vector);
    const signs = op('v128.and', op('i32x4.shr_s', held, 31), code.constant('i32x4', 0, -1));
    return interleave(4, held, type.signed ? code.hold(signs) : code.constant('i32x4', 0));
  }
  const halves = extend(code, type.bytes, signOf(type), vector);
  return type.bytes === 1 ? halves.flatMap((half) => extend(code, 2, signOf(type), half)) : halves;
}

/** Long division in two 32-bit digits, which truncates toward zero once both digits have the sign of the sum. */
function meanOfHalves(code: Routine, a: Wat, b: Wat): Wat {
  const [lows, highs] = interleave(8, a, b).map((half) => code.hold(half));
  const carried = code.hold(op('i64x2.add', highs, op('i64x2.shr_u', lows, 32)));
  const negative = code.hold(op('i64x2.lt_s', carried, code.constant('i32x4', 0)));
  const high = code.hold(toFloat(code, op('i64x2.sub', carried, negative)));
  const low = toFloat(code, op('v128.bitselect', lows, negative, code.constant('i32x4', -1, 0)));
  const first = code.hold(quotient(code, high));
  const remainder = op('f64x2.sub', high, op('f64x2.mul', first, code.invariant(op('f64x2.splat', DIVISOR))));
  const second = quotient(code, op('f64x2.add', op('f64x2.mul', remainder, code.constant('f64x2', 2 ** 32)), low));
  return op(
    'i64x2.add',
    op('i64x2.shl', toLow32(code, first), 32),
    op('i64x2.sub', toLow32(code, second), anchor(code)),
  );
}

function divide32(code: Routine, type: ElementType, sums: Wat): Wat {
  const [low, high] = [sums, shuffle(4, [2, 3, 2, 3], sums, sums)].map((half) =>
    toLow32(code, quotient(code, op(`f64x2.convert_low_i32x4_${signOf(type)}`, half))),
  );
  return joinLow32(low, high);
}

/** A shift rounds down, so a negative sum first gains one less than the divisor. */
export function shiftRight(code: Routine, type: ElementType, sums: Wat, bytes = 4): Wat {
  const shape = integerShape(bytes);
  if (!type.signed) return op(`${shape}.shr_u`, sums, PLACES);
  const gain = code.invariant(op(`${shape}.splat`, op('i32.sub', get('divisor'), 1)));
  const negative = op(`${shape}.shr_s`, sums, 8 * bytes - 1);
  return op(`${shape}.shr_s`, op(`${shape}.add`, sums, op('v128.and', negative, gain)), PLACES);
}

/** The same for 64-bit lanes, right in their low bits only. The sum has the sign of `signs`. */
function shiftWide(code: Routine, type: ElementType, sums: Wat, signs = sums): Wat {
  const gain = () => code.invariant(op('i64x2.splat', op('i64.extend_i32_u', op('i32.sub', get('divisor'), 1))));
  const negative = () => op('i64x2.lt_s', signs, code.constant('i32x4', 0));
  return op('i64x2.shr_u', type.signed ? op('i64x2.add', sums, op('v128.and', negative(), gain())) : sums, PLACES);
}

/** A power of two divides the high half exactly. */
function shiftHalves(code: Routine, type: ElementType, a: Wat, b: Wat): Wat {
  const [lows, highs] = interleave(8, a, b).map((half) => code.hold(half));
  const carried = op('i64x2.add', highs, op('i64x2.shr_u', lows, 32));
  return op('i64x2.add', op('i64x2.shl', highs, op('i32.sub', 32, PLACES)), shiftWide(code, type, lows, carried));
}

/** Divides accumulators by the parameter `divisor`, truncating toward zero, into one vector of elements. */
export function integerMean(code: Routine, type: ElementType, sums: Wat[], powerOfTwo: boolean): Wat {
  if (type.bytes === 8)
    return pairwise(sums, (a, b) => (powerOfTwo ? shiftHalves(code, type, a, b) : meanOfHalves(code, a, b)))[0];
  if (type.bytes === 4) {
    const means = sums.map((sum) =>
      code.hold(powerOfTwo ? shiftWide(code, type, sum) : toLow32(code, quotient(code, toFloat(code, sum)))),
    );
    return pairwise(means, joinLow32)[0];
  }
  const means = sums.map((sum) => code.hold((powerOfTwo ? shiftRight : divide32)(code, type, sum)));
  return narrow(type.bytes * 2, type.bytes === 1 ? narrow(4, means) : means, signOf(type))[0];
}
