// An accumulator that never leaves its kernel can take any form, as long as the finished elements are the same.
import type { ElementType, FloatFormat, ReduceOp } from '../table.js';
import { Arithmetic } from './arithmetic.js';
import { extend, shiftRight } from './integer-mean.js';
import { overflowCode } from './narrow-floats.js';
import { get, op, type Routine, type Wat } from './routine.js';
import { integerShape, narrow, shuffle, signOf } from './vectors.js';

/** Only for one source or more, and no accumulators among the sources and targets. */
export class Unshared extends Arithmetic {
  /** Further cases that it does not suit. */
  readonly exceptions: Wat[] = [];
}

/** The least or most of narrow floats, as integers in the same order, rotated so that every NaN is at the winning end. */
class Ordered extends Unshared {
  override readonly growth = 1;
  readonly #shape = integerShape(this.type.bytes);

  #flipNegative(code: Routine, vector: Wat): Wat {
    const bits = code.hold(vector);
    const negative = op(`${this.#shape}.gt_s`, code.constant('i32x4', 0), bits);
    return op('v128.xor', bits, op('v128.and', negative, code.constant(this.#shape, this.#largest)));
  }

  get #largest(): number {
    return 2 ** (8 * this.type.bytes - 1) - 1;
  }

  #rotation(code: Routine): Wat {
    const format = this.type.format as FloatFormat;
    const nans = this.#largest - overflowCode(format) + (format.infinity ? 0 : 1);
    return code.constant(this.#shape, this.operator === 'min' ? nans : -nans);
  }

  override lift(code: Routine, elements: Wat): Wat[] {
    return [op(`${this.#shape}.add`, this.#flipNegative(code, elements), this.#rotation(code))];
  }

  override combine(_code: Routine, a: Wat, b: Wat): Wat {
    return op(`${this.#shape}.${this.operator}_s`, a, b);
  }

  override finish(code: Routine, [keys]: Wat[]): Wat {
    return this.#flipNegative(code, op(`${this.#shape}.sub`, keys, this.#rotation(code)));
  }
}

/** The even elements of bfloat16 in one vector and the odd ones in another, rounded eight at a time. */
class Alternating extends Unshared {
  override lift(code: Routine, elements: Wat): Wat[] {
    const bits = code.hold(elements);
    return [op('i32x4.shl', bits, 16), op('v128.and', bits, code.constant('i16x8', 0, -1))];
  }

  /** A NaN that comes of bfloat16s has nothing in its low half, so rounding leaves it alone. */
  protected override round(code: Routine, floats: Wat[]): Wat {
    const [even, odd = even] = floats.map((value) => code.hold(value));
    const blend = (low: Wat, high: Wat) => shuffle(2, [0, 9, 2, 11, 4, 13, 6, 15], low, high);
    const kept = code.hold(blend(op('i32x4.shr_u', even, 16), odd));
    const dropped = blend(even, op('i32x4.shl', odd, 16));
    // The mean rounds up, so its top bit is the carry of adding 0x7fff, and one more for a tie that is odd.
    const bias = op('v128.or', op('v128.and', kept, code.constant('i16x8', 1)), code.constant('i16x8', 0x7ffe));
    return op('i16x8.add', kept, op('i16x8.shr_u', op('i16x8.avgr_u', dropped, bias), 15));
  }
}

/** The mean of bytes in 16 bits, where a shift divides. */
class ShortMean extends Unshared {
  override readonly growth = 2;
  override readonly favoursPowersOfTwo = false;
  override readonly exceptions = [
    op('i32.gt_u', get('sources'), 128),
    op('i32.gt_u', get('divisor'), 128),
    op('i32.and', get('divisor'), op('i32.sub', get('divisor'), 1)),
  ];

  override lift(code: Routine, elements: Wat): Wat[] {
    return extend(code, 1, signOf(this.type), elements);
  }

  override combine(_code: Routine, a: Wat, b: Wat): Wat {
    return op('i16x8.add', a, b);
  }

  override finish(code: Routine, sums: Wat[]): Wat {
    const means = sums.map((sum) => code.hold(shiftRight(code, this.type, sum, 2)));
    return narrow(2, means, signOf(this.type))[0];
  }
}

export function unsharedFor(type: ElementType, operator: ReduceOp): Unshared | undefined {
  if (type.bytes >= 4) return undefined;
  if (!type.float) return type.bytes === 1 && operator === 'avg' ? new ShortMean(type, operator) : undefined;
  if (operator === 'min' || operator === 'max') return new Ordered(type, operator);
  return type.name === 'bfloat16' ? new Alternating(type, operator) : undefined;
}
