import type { Arithmetic } from './arithmetic.js';
import type { Assembly } from './assembly.js';
import { get, op, Routine, type Wat } from './routine.js';
import { Unshared, unsharedFor } from './unshared.js';
import { load, store, VECTOR_BYTES } from './vectors.js';

export const REDUCE_PARAMETERS = {
  table: 'i32',
  sources: 'i32',
  targets: 'i32',
  count: 'i32',
  partialSources: 'i32',
  partialTargets: 'i32',
  divisor: 'i32',
} as const;

const ADDRESS_BYTES = 4;
/** The accumulators of a block fill half of x64's vector registers. */
const BLOCK_VECTORS = 8;

const range = (length: number) => Array.from({ length }, (_, index) => index);
const entryAfter = (entry: Wat, entries: Wat) => op('i32.add', entry, op('i32.mul', entries, ADDRESS_BYTES));

/** Emits the steps of a loop that takes `bytes` of elements at a time, at the local `offset` in every buffer. */
class Stride {
  readonly #code: Routine;
  readonly #arithmetic: Arithmetic;
  readonly #bytes: number;
  /** The locals that hold one stride's accumulators. */
  readonly #accumulators: string[];

  constructor(code: Routine, arithmetic: Arithmetic, bytes: number) {
    this.#code = code;
    this.#arithmetic = arithmetic;
    this.#bytes = bytes;
    this.#accumulators = range(Math.ceil((bytes * arithmetic.growth) / VECTOR_BYTES)).map((index) => `folded${index}`);
  }

  /** Repeats `body` for as long as a whole stride is left. */
  loop(body: () => void): void {
    const end = op('i32.and', op('i32.mul', get('count'), this.#arithmetic.type.bytes), -this.#bytes);
    this.#code.loop(op('i32.lt_u', get('offset'), this.#code.set('end', end)), () => {
      body();
      this.#code.set('offset', op('i32.add', get('offset'), this.#bytes));
    });
  }

  clear(): void {
    for (const name of this.#accumulators) this.#code.set(name, this.#arithmetic.identity(this.#code), 'v128');
  }

  /** Folds a source into the accumulators; the first source replaces them. */
  read(buffer: Wat, { partial, first }: { partial: boolean; first: boolean }): void {
    const code = this.#code;
    const { address, width, vectors, growth } = this.#access(buffer, partial);
    for (const vector of vectors) {
      code.scope(() => {
        const loaded = load(width, address, vector * VECTOR_BYTES);
        const values = partial ? [loaded] : this.#arithmetic.lift(code, loaded);
        this.#accumulators.slice(vector * growth, (vector + 1) * growth).forEach((name, index) => {
          code.set(name, first ? values[index] : this.#arithmetic.combine(code, get(name), values[index]), 'v128');
        });
      });
    }
  }

  /** Replaces the first accumulators with the finished elements. */
  finish(): void {
    const code = this.#code;
    const { growth, favoursPowersOfTwo } = this.#arithmetic;
    const finish = (powerOfTwo: boolean) => {
      for (const vector of range(Math.ceil(this.#bytes / VECTOR_BYTES))) {
        code.scope(() => {
          const accumulators = this.#accumulators.slice(vector * growth, (vector + 1) * growth).map(get);
          const elements = this.#arithmetic.finish(code, accumulators, powerOfTwo);
          if (elements !== get(this.#accumulators[vector])) code.set(this.#accumulators[vector], elements, 'v128');
        });
      }
    };
    if (favoursPowersOfTwo && this.#bytes > VECTOR_BYTES) {
      const powerOfTwo = op('i32.eqz', op('i32.and', get('divisor'), op('i32.sub', get('divisor'), 1)));
      code.when(
        powerOfTwo,
        () => finish(true),
        () => finish(false),
      );
    } else {
      finish(false);
    }
  }

  /** Stores the accumulators, or after {@link finish} the elements. */
  write(buffer: Wat, partial: boolean): void {
    const { address, width, vectors } = this.#access(buffer, partial);
    for (const vector of vectors) {
      this.#code.emit(store(width, address, get(this.#accumulators[vector]), vector * VECTOR_BYTES));
    }
  }

  /** Where this stride lies in a buffer, and how many accumulator vectors each of its vectors stands for. */
  #access(buffer: Wat, partial: boolean) {
    const spread = partial ? this.#arithmetic.growth : 1;
    const offset = spread === 1 ? get('offset') : op('i32.mul', get('offset'), spread);
    return {
      address: this.#code.set('address', op('i32.add', buffer, offset)),
      width: Math.min(this.#bytes * spread, VECTOR_BYTES),
      vectors: range(Math.ceil((this.#bytes * spread) / VECTOR_BYTES)),
      growth: this.#arithmetic.growth / spread,
    };
  }
}

/** A loop over any number of sources and targets, which walks the table of addresses once for each stride. */
function foldAny(code: Routine, arithmetic: Arithmetic, bytes: number): void {
  const stride = new Stride(code, arithmetic, bytes);
  const widens = arithmetic.growth > 1;
  const table = get('table');
  const sourcesEnd = code.set('sourcesEnd', entryAfter(table, get('sources')));
  const targetsEnd = code.set('targetsEnd', entryAfter(sourcesEnd, get('targets')));
  const buffer = op('i32.load', get('entry'));
  const eachUntil = (end: Wat, body: () => void) =>
    code.loop(op('i32.ne', get('entry'), end), () => {
      body();
      code.set('entry', op('i32.add', get('entry'), ADDRESS_BYTES));
    });
  const reading = (partial: boolean, first: boolean) => () => stride.read(buffer, { partial, first });
  const readSources = () => {
    if (widens) code.when(get('partialSources'), reading(true, true), reading(false, true));
    else stride.read(buffer, { partial: false, first: true });
    code.set('entry', op('i32.add', table, ADDRESS_BYTES));
    if (widens) {
      code.when(get('partialSources'), () => eachUntil(entryAfter(table, get('partialSources')), reading(true, false)));
    }
    eachUntil(sourcesEnd, reading(false, false));
  };

  stride.loop(() => {
    code.set('entry', table);
    code.when(get('sources'), readSources, () => stride.clear());
    if (widens || arithmetic.operator === 'avg') {
      eachUntil(entryAfter(sourcesEnd, get('partialTargets')), () => stride.write(buffer, true));
    }
    code.when(op('i32.ne', get('entry'), targetsEnd), () => {
      stride.finish();
      eachUntil(targetsEnd, () => stride.write(buffer, false));
    });
  });
}

/** Loops over two sources and one or two finished targets, whose addresses stay in registers. */
function foldPair(code: Routine, arithmetic: Arithmetic, strides: number[]): void {
  const [left, right, target] = range(3).map((entry) =>
    code.set(`buffer${entry}`, op(`i32.load offset=${entry * ADDRESS_BYTES}`, get('table'))),
  );
  const lastTarget = code.set('buffer3', op('i32.load', entryAfter(get('table'), op('i32.add', get('targets'), 1))));
  for (const bytes of strides) {
    const stride = new Stride(code, arithmetic, bytes);
    stride.loop(() => {
      stride.read(left, { partial: false, first: true });
      stride.read(right, { partial: false, first: false });
      stride.finish();
      stride.write(target, false);
      code.when(op('i32.eq', get('targets'), 2), () => stride.write(lastTarget, false));
    });
  }
}

/** A function that calls `other` in any of these cases, and otherwise goes on. */
function unless(cases: Wat[], other: string): Routine {
  const code = new Routine(REDUCE_PARAMETERS);
  for (const condition of cases) code.when(condition, () => code.emit(`${callOf(other)} (return)`));
  return code;
}

const callOf = (name: string) => op('call', name, ...Object.keys(REDUCE_PARAMETERS).map(get));

/** Each shape takes blocks, then vectors, then single elements. */
function addShapes(assembly: Assembly, arithmetic: Arithmetic): string {
  const { type, growth, operator } = arithmetic;
  const strides = [(BLOCK_VECTORS * VECTOR_BYTES) / growth, VECTOR_BYTES, type.bytes];
  const any = new Routine(REDUCE_PARAMETERS);
  for (const bytes of strides) foldAny(any, arithmetic, bytes);
  // Converting takes so much longer than walking the table that loops for pairs would gain little.
  if (growth > 1 && !(arithmetic instanceof Unshared)) return assembly.add(any);

  const otherShapes = [
    op('i32.ne', get('sources'), 2),
    op('i32.ge_u', op('i32.sub', get('targets'), 1), 2),
    ...(operator === 'avg' ? [get('partialTargets')] : []),
  ];
  const code = unless(otherShapes, assembly.add(any));
  foldPair(code, arithmetic, strides);
  return assembly.add(code);
}

/** Adds the functions of one type and operator, and returns the name of the one to call. */
export function addReduce(assembly: Assembly, arithmetic: Arithmetic): string {
  const general = addShapes(assembly, arithmetic);
  const unshared = unsharedFor(arithmetic.type, arithmetic.operator);
  if (!unshared) return general;
  const shared = [get('partialSources'), get('partialTargets'), op('i32.eqz', get('sources'))];
  const code = unless([...shared, ...unshared.exceptions], general);
  code.emit(callOf(addShapes(assembly, unshared)));
  return assembly.add(code);
}
