import type { ElementType } from '../table.js';
import { op, type Wat } from './routine.js';

export const VECTOR_BYTES = 16;

/** The shape of a vector of integers of this width, such as `i16x8`. */
export function integerShape(bytes: number): string {
  return `i${bytes * 8}x${VECTOR_BYTES / bytes}`;
}

/** The shape of a vector of a type that WebAssembly computes in. */
export function shapeOf(type: ElementType): string {
  return type.float ? integerShape(type.bytes).replace('i', 'f') : integerShape(type.bytes);
}

/** The suffix of the instructions that depend on signedness. */
export function signOf(type: ElementType): 's' | 'u' {
  return type.signed ? 's' : 'u';
}

/** Picks lanes of `bytes` each; those of `b` are numbered after those of `a`. */
export function shuffle(bytes: number, lanes: number[], a: Wat, b: Wat): Wat {
  const indices = lanes.flatMap((lane) => Array.from({ length: bytes }, (_, byte) => lane * bytes + byte));
  return op('i8x16.shuffle', indices.join(' '), a, b);
}

/** Two vectors of lanes twice as wide, with their low halves from `low` and their high halves from `high`. */
export function interleave(bytes: number, low: Wat, high: Wat): Wat[] {
  const lanes = VECTOR_BYTES / bytes;
  const order = Array.from({ length: lanes }, (_, lane) => [lane, lanes + lane]).flat();
  return [order.slice(0, lanes), order.slice(lanes)].map((half) => shuffle(bytes, half, low, high));
}

/** Joins neighbours two by two. A lone vector comes from a tail, whose upper lanes are never stored. */
export function pairwise(vectors: Wat[], join: (a: Wat, b: Wat) => Wat): Wat[] {
  return vectors.flatMap((vector, index) => (index % 2 ? [] : [join(vector, vectors[index + 1] ?? vector)]));
}

/** Halves the width of signed lanes of `bytes` each, saturating to the signed or the unsigned range. */
export function narrow(bytes: number, vectors: Wat[], sign: 's' | 'u' = 's'): Wat[] {
  return pairwise(vectors, (a, b) => op(`${integerShape(bytes / 2)}.narrow_${integerShape(bytes)}_${sign}`, a, b));
}

/** Loads `bytes` into the low lanes of a vector. */
export function load(bytes: number, address: Wat, offset = 0): Wat {
  const name = bytes === VECTOR_BYTES ? 'load' : `load${bytes * 8}_${bytes < 4 ? 'splat' : 'zero'}`;
  return op(`v128.${name} offset=${offset}`, address);
}

/** Stores the low `bytes` of a vector. */
export function store(bytes: number, address: Wat, value: Wat, offset = 0): Wat {
  const name = bytes === VECTOR_BYTES ? `store offset=${offset}` : `store${bytes * 8}_lane offset=${offset} 0`;
  return op(`v128.${name}`, address, value);
}
