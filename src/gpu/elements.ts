// Turns a caller's numbers into the elements of a type.
import { isTypedArray } from 'node:util/types';
import { invalid } from '../errors/invalid.js';
import { encode, type Float16Type } from '../kernels/codec.js';
import { type ElementType, isNarrowFloat } from '../kernels/table.js';

/** An array of the kind that stores the type is taken as it is: for narrow floats, as bits. */
export function elementsOf(type: ElementType, values: ArrayLike<number | bigint>, name: string): Uint8Array {
  let array: ArrayBufferView;
  if (isTypedArray(values) && values[Symbol.toStringTag] === type.array.name) array = values;
  else if (isNarrowFloat(type)) array = encode(values as ArrayLike<number>, type.name as Float16Type);
  else {
    const wide = !type.float && type.bytes === 8;
    array = (type.array as Int32ArrayConstructor).from(values, (value) => {
      if (type.float ? typeof value === 'number' : typeof value === 'bigint' || Number.isInteger(value)) {
        return (wide ? BigInt(value) : Number(value)) as number;
      }
      throw invalid(name, `${type.float ? 'numbers' : 'whole numbers'} for ${type.name}`, value);
    });
  }
  return new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
}
