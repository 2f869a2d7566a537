/** The name of an element type. */
export type DType =
  | 'int8'
  | 'uint8'
  | 'int16'
  | 'uint16'
  | 'int32'
  | 'uint32'
  | 'int64'
  | 'uint64'
  | 'float16'
  | 'float32'
  | 'float64'
  | 'bfloat16'
  | 'float8e4m3'
  | 'float8e5m2';

/** The name of a reduction operator. `and`, `or` and `xor` take integers only. */
export type ReduceOp = 'sum' | 'prod' | 'min' | 'max' | 'avg' | 'and' | 'or' | 'xor';

/** The constructor of a typed array that stores elements. */
type StorageConstructor =
  | Int8ArrayConstructor
  | Uint8ArrayConstructor
  | Int16ArrayConstructor
  | Uint16ArrayConstructor
  | Int32ArrayConstructor
  | Uint32ArrayConstructor
  | BigInt64ArrayConstructor
  | BigUint64ArrayConstructor
  | Float32ArrayConstructor
  | Float64ArrayConstructor;

/** A binary float: a sign bit, a biased exponent and a fraction, with subnormals. */
export interface FloatFormat {
  readonly exponentBits: number;
  readonly fractionBits: number;
  readonly bias: number;
  /** When false, the top exponent holds finite values too, and only the all-ones magnitude is NaN. */
  readonly infinity: boolean;
}

/** The facts about one element type, from which every back end derives its kernels. */
export interface ElementType {
  readonly name: DType;
  /** The index in {@link TYPES}. */
  readonly id: number;
  readonly bytes: number;
  readonly float: boolean;
  readonly signed: boolean;
  /** Floats narrower than 32 bits are stored as their bits, in the unsigned array of their width. */
  readonly array: StorageConstructor;
  /** Present for floats. */
  readonly format?: FloatFormat;
}

/** What partial results are held in, between lifting elements and finishing them. */
export interface Accumulator {
  readonly word: ElementType;
  /** Two for the mean of 64-bit integers: the sum of their low 32 bits, then the sum of their high 32 bits. */
  readonly words: 1 | 2;
}

function integer(name: DType, array: StorageConstructor, signed: boolean): Omit<ElementType, 'id'> {
  return { name, array, bytes: array.BYTES_PER_ELEMENT, float: false, signed };
}

function float(name: DType, array: StorageConstructor, exponentBits: number, infinity = true): Omit<ElementType, 'id'> {
  const bytes = array.BYTES_PER_ELEMENT;
  const fractionBits = bytes * 8 - 1 - exponentBits;
  const format = { exponentBits, fractionBits, bias: 2 ** (exponentBits - 1) - 1, infinity };
  return { name, array, bytes, float: true, signed: true, format };
}

/** Every element type. */
export const TYPES: readonly ElementType[] = [
  integer('int8', Int8Array, true),
  integer('uint8', Uint8Array, false),
  integer('int16', Int16Array, true),
  integer('uint16', Uint16Array, false),
  integer('int32', Int32Array, true),
  integer('uint32', Uint32Array, false),
  integer('int64', BigInt64Array, true),
  integer('uint64', BigUint64Array, false),
  float('float16', Uint16Array, 5),
  float('float32', Float32Array, 8),
  float('float64', Float64Array, 11),
  float('bfloat16', Uint16Array, 8),
  float('float8e4m3', Uint8Array, 4, false),
  float('float8e5m2', Uint8Array, 5),
].map((type, id) => ({ ...type, id }));

/** The element types by name. */
export const TYPE_NAMED = Object.fromEntries(TYPES.map((type) => [type.name, type])) as Record<DType, ElementType>;

/** Every operator. An operator's id is its index. */
export const OPERATORS: readonly ReduceOp[] = ['sum', 'prod', 'min', 'max', 'avg', 'and', 'or', 'xor'];

const FIRST_BITWISE = OPERATORS.indexOf('and');

/** The number by which `reduce` knows a type and an operator. */
export function kernelId(type: ElementType, opId: number): number {
  return type.id * OPERATORS.length + opId;
}

/** Whether the operator is defined on the type. */
export function supports(type: ElementType, opId: number): boolean {
  return opId >= 0 && opId < (type.float ? FIRST_BITWISE : OPERATORS.length);
}

/** Whether the type is a float of fewer than 32 bits, which computes in float32. */
export function isNarrowFloat(type: ElementType): boolean {
  return type.float && type.bytes < 4;
}

/** The accumulator of a type and an operator. An integer mean's has room for 65,536 contributions. */
export function accumulatorOf(type: ElementType, opId: number): Accumulator {
  if (isNarrowFloat(type)) return { word: TYPE_NAMED.float32, words: 1 };
  if (type.float || OPERATORS[opId] !== 'avg') return { word: type, words: 1 };
  const name = `${type.signed ? 'int' : 'uint'}${type.bytes < 4 ? 32 : 64}` as const;
  return { word: TYPE_NAMED[name], words: type.bytes === 8 ? 2 : 1 };
}

/** The bytes that one element's partial result takes. */
export function accumulatorBytes(type: ElementType, opId: number): number {
  const { word, words } = accumulatorOf(type, opId);
  return word.bytes * words;
}

/** The smallest and the largest value of a type. */
function rangeOf({ format, signed, bytes }: ElementType): [number, number] | [bigint, bigint] {
  if (format) {
    const { exponentBits, fractionBits, bias, infinity } = format;
    const largest = infinity ? Infinity : (2 - 2 ** (1 - fractionBits)) * 2 ** (2 ** exponentBits - 1 - bias);
    return [-largest, largest];
  }
  const values = 1n << BigInt(bytes * 8);
  return signed ? [-values / 2n, values / 2n - 1n] : [0n, values - 1n];
}

/** The result of reducing nothing: a number for floats, a bigint for integers. */
export function identityOf(type: ElementType, opId: number): number | bigint {
  const [smallest, largest] = rangeOf(type);
  switch (OPERATORS[opId]) {
    case 'min':
      return largest;
    case 'max':
      return smallest;
    case 'and':
      return type.signed ? -1n : largest;
    case 'prod':
      return type.float ? 1 : 1n;
    default:
      return type.float ? 0 : 0n;
  }
}
