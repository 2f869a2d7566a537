import type { ElementType } from '../table.js';
import { Arithmetic } from './arithmetic.js';
import { get, op, Routine, type Wat } from './routine.js';
import { load, shapeOf, shuffle, store, VECTOR_BYTES } from './vectors.js';

export const SCALE_PARAMETERS = { target: 'i32', source: 'i32', count: 'i32', factor: 'f64' } as const;

function multiply(code: Routine, arithmetic: Arithmetic, value: Wat): Wat {
  const { type } = arithmetic;
  if (!type.float) {
    const whole = op('i64.trunc_sat_f64_s', get('factor'));
    const factor = op(`${shapeOf(type)}.splat`, type.bytes === 8 ? whole : op('i32.wrap_i64', whole));
    return arithmetic.combine(code, value, code.invariant(factor));
  }
  const factor = code.invariant(op('f64x2.splat', get('factor')));
  if (type.bytes === 8) return arithmetic.combine(code, value, factor);
  const floats = code.hold(value);
  const [low, high] = [floats, shuffle(4, [2, 3, 2, 3], floats, floats)].map((half) =>
    op('f32x4.demote_f64x2_zero', op('f64x2.mul', op('f64x2.promote_low_f32x4', half), factor)),
  );
  return shuffle(8, [0, 2], low, high);
}

/** The function that multiplies an array of one type by a factor: whole vectors, then single elements. */
export function scaleRoutine(type: ElementType): Routine {
  const arithmetic = new Arithmetic(type, 'prod');
  const code = new Routine(SCALE_PARAMETERS);
  for (const bytes of [VECTOR_BYTES, type.bytes]) {
    const elements = bytes / type.bytes;
    code.loop(op('i32.ge_u', get('count'), elements), () => {
      code.scope(() => {
        const lifted = arithmetic.lift(code, load(bytes, get('source'))).slice(0, elements);
        const products = lifted.map((value) => multiply(code, arithmetic, value));
        code.emit(store(bytes, get('target'), arithmetic.finish(code, products)));
      });
      code.set('source', op('i32.add', get('source'), bytes));
      code.set('target', op('i32.add', get('target'), bytes));
      code.set('count', op('i32.sub', get('count'), elements));
    });
  }
  return code;
}
