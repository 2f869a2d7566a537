import {
  accumulatorBytes,
  accumulatorOf,
  type ElementType,
  type FloatFormat,
  identityOf,
  OPERATORS,
  type ReduceOp,
} from '../table.js';
import { integerMean, widenIntegers } from './integer-mean.js';
import { roundFloats, widenFloats } from './narrow-floats.js';
import { get, op, type Routine, type Wat } from './routine.js';
import { shapeOf, signOf } from './vectors.js';

/** SIMD has no byte multiplication: the even and the odd bytes each take a 16-bit one. */
function multiplyBytes(code: Routine, a: Wat, b: Wat): Wat {
  const lowBytes = code.constant('i16x8', 0xff);
  const even = op('v128.and', op('i16x8.mul', a, b), lowBytes);
  return op('v128.or', even, op('i16x8.mul', op('i16x8.shr_u', a, 8), op('v128.andnot', b, lowBytes)));
}

/** SIMD has no 64-bit minimum or maximum, and only signed 64-bit comparisons. */
function choose64(code: Routine, word: ElementType, name: 'min' | 'max', a: Wat, b: Wat): Wat {
  const ordered = (value: Wat) => (word.signed ? value : op('v128.xor', value, code.constant('i64x2', 1n << 63n)));
  return op('v128.bitselect', a, b, op(name === 'min' ? 'i64x2.lt_s' : 'i64x2.gt_s', ordered(a), ordered(b)));
}

/** One type and operator as vector code: lift elements to accumulators, combine those, and finish them as elements. */
export class Arithmetic {
  readonly type: ElementType;
  readonly operator: ReduceOp;
  /** How many times wider than an element its accumulator is. */
  readonly growth: number;
  /** Whether {@link finish} has a quicker form for a divisor that is a power of two. */
  readonly favoursPowersOfTwo: boolean;
  readonly #word: ElementType;
  readonly #identity: number | bigint;

  constructor(type: ElementType, operator: ReduceOp) {
    const opId = OPERATORS.indexOf(operator);
    this.type = type;
    this.operator = operator;
    this.growth = accumulatorBytes(type, opId) / type.bytes;
    this.favoursPowersOfTwo = operator === 'avg';
    this.#word = accumulatorOf(type, opId).word;
    this.#identity = identityOf(type, opId);
  }

  /** A vector of accumulators that nothing has been folded into. */
  identity(code: Routine): Wat {
    return code.constant(shapeOf(this.#word), this.#identity);
  }

  /** Turns a vector of elements into `growth` vectors of accumulators. */
  lift(code: Routine, elements: Wat): Wat[] {
    if (this.growth === 1) return [elements];
    const { format } = this.type;
    return format ? widenFloats(code, format, elements) : widenIntegers(code, this.type, elements);
  }

  combine(code: Routine, a: Wat, b: Wat): Wat {
    const word = this.#word;
    const shape = shapeOf(word);
    switch (this.operator) {
      case 'sum':
      case 'avg':
        return op(`${shape}.add`, a, b);
      case 'prod':
        return word.bytes === 1 ? multiplyBytes(code, code.hold(a), code.hold(b)) : op(`${shape}.mul`, a, b);
      case 'min':
      case 'max':
        if (word.float) return op(`${shape}.${this.operator}`, a, b);
        if (word.bytes === 8) return choose64(code, word, this.operator, code.hold(a), code.hold(b));
        return op(`${shape}.${this.operator}_${signOf(word)}`, a, b);
      default:
        return op(`v128.${this.operator}`, a, b);
    }
  }

  /** Turns up to `growth` vectors of accumulators into a vector of elements. `avg` reads the parameter `divisor`. */
  finish(code: Routine, accumulators: Wat[], powerOfTwo = false): Wat {
    const { format } = this.type;
    const average = this.operator === 'avg';
    if (!format) return average ? integerMean(code, this.type, accumulators, powerOfTwo) : accumulators[0];
    const results = average ? accumulators.map((sum) => this.#divide(code, sum, powerOfTwo)) : accumulators;
    return this.growth === 1 ? results[0] : this.round(code, results);
  }

  protected round(code: Routine, floats: Wat[]): Wat {
    return roundFloats(code, this.type.format as FloatFormat, floats);
  }

  /** The reciprocal of a power of two is exact, so multiplying by it gives the bits that dividing would. */
  #divide(code: Routine, sum: Wat, powerOfTwo: boolean): Wat {
    const shape = shapeOf(this.#word);
    const scalar = `f${this.#word.bytes * 8}`;
    const divisor = op(`${scalar}.convert_i32_u`, get('divisor'));
    const operand = powerOfTwo ? op(`${scalar}.div`, `(${scalar}.const 1)`, divisor) : divisor;
    return op(`${shape}.${powerOfTwo ? 'mul' : 'div'}`, sum, code.invariant(op(`${shape}.splat`, operand)));
  }
}
