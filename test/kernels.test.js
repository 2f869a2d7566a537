import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { describe, test } from 'node:test';
import fc from 'fast-check';
import { decode, encode } from '../dist/kernels/codec.js';
import { loadKernels } from '../dist/kernels/load.js';
import { accumulatorBytes, kernelId, OPERATORS, supports, TYPE_NAMED, TYPES } from '../dist/kernels/table.js';
import {
  arrayOf,
  assertSame,
  DTYPES,
  fromValues,
  operatorsOf,
  randomArray,
  reduceOracle,
  toValues,
} from './support/oracle.js';

const SEED = 20240607;
const MEMORY_BYTES = 2 ** 32;
const GUARD = Buffer.alloc(32, 0xa5);
const NARROW_FLOATS = ['float16', 'bfloat16', 'float8e4m3', 'float8e5m2'];
const FLOATS = [...NARROW_FLOATS, 'float32', 'float64'];
const INTEGERS = DTYPES.filter((dtype) => !FLOATS.includes(dtype));

const memory = new WebAssembly.Memory({ initial: 65536, maximum: 65536, shared: true });
const kernels = loadKernels(memory);

const bytesAt = (address, length) => new Uint8Array(memory.buffer, address, length);
const bytesOf = (array) => new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
const arrayAt = (dtype, address, length) =>
  new (arrayOf(dtype))(bytesAt(address, length * TYPE_NAMED[dtype].bytes).slice().buffer);
const repeat = (length, make) => Array.from({ length }, (_, index) => make(index));

/** Lays buffers out between guards, and checks that a kernel changes nothing but its targets. */
class Layout {
  #start;
  #end;

  constructor(start = 0) {
    this.#start = start;
    this.#end = start;
    this.place(new Uint8Array(0));
  }

  place(array) {
    const address = this.#end;
    bytesAt(address, array.byteLength).set(bytesOf(array));
    bytesAt(address + array.byteLength, GUARD.length).set(GUARD);
    this.#end += array.byteLength + GUARD.length;
    return address;
  }

  reserve(bytes) {
    return this.place(Buffer.alloc(bytes, 0x5a));
  }

  /** Runs `kernel`, which may write only the `[address, bytes]` ranges in `targets`. */
  guard(targets, kernel) {
    const all = bytesAt(this.#start, this.#end - this.#start);
    const expected = all.slice();
    kernel();
    for (const [address, bytes] of targets) expected.set(bytesAt(address, bytes), address - this.#start);
    assert.equal(Buffer.compare(all, expected), 0, 'a byte outside the targets changed');
  }

  reduce(dtype, op, count, { sources, targets = [], partialSources = [], partialTargets = [], divisor }) {
    const type = TYPE_NAMED[dtype];
    const opId = OPERATORS.indexOf(op);
    const table = this.place(Uint32Array.from([...partialSources, ...sources, ...partialTargets, ...targets]));
    const written = [
      ...partialTargets.map((address) => [address, count * accumulatorBytes(type, opId)]),
      ...targets.map((address) => [address, count * type.bytes]),
    ];
    this.guard(written, () =>
      kernels.reduce(
        kernelId(type, opId),
        table,
        partialSources.length + sources.length,
        partialTargets.length + targets.length,
        count,
        partialSources.length,
        partialTargets.length,
        divisor ?? Math.max(sources.length, 1),
      ),
    );
  }

  reservePartial(dtype, op, count) {
    return this.reserve(count * accumulatorBytes(TYPE_NAMED[dtype], OPERATORS.indexOf(op)));
  }
}

/** Reduces arrays in one call. */
function reduce(dtype, op, inputs) {
  const layout = new Layout();
  const target = layout.reserve(inputs[0].byteLength);
  layout.reduce(dtype, op, inputs[0].length, {
    sources: inputs.map((input) => layout.place(input)),
    targets: [target],
  });
  return arrayAt(dtype, target, inputs[0].length);
}

/** Long enough that every type has elements in a block, in a lone vector and in the tail. */
const EVERY_PATH = 128 + 16 + 15;

/** Asserts the result of reducing one value from each rank, at every position of an array. */
function assertReduces(dtype, op, values, expected) {
  const filled = (value) => fromValues(dtype, Array(EVERY_PATH).fill(value));
  const label = `${dtype} ${op} of ${values}`;
  assertSame(dtype, reduce(dtype, op, values.map(filled)), filled(expected), label);
  assertSame(dtype, reduceOracle(dtype, op, values.map(filled)), filled(expected), `the oracle's ${label}`);
}

const check = (numRuns, arbitraries, predicate) =>
  fc.assert(fc.property(fc.record(arbitraries), predicate), { seed: SEED, numRuns });

const placement = {
  count: fc.oneof(fc.nat(20), fc.nat(400)),
  seed: fc.nat(),
  start: fc
    .tuple(fc.constantFrom(0, 2 ** 31 - 700, 2 ** 31, MEMORY_BYTES - 2 ** 20), fc.nat(63))
    .map(([base, skew]) => base + skew),
  inPlace: fc.boolean(),
};

test('the table has the types and operators of the oracle', () => {
  assert.deepEqual(
    TYPES.map((type) => [type.name, type.array, OPERATORS.filter((_, opId) => supports(type, opId))]),
    DTYPES.map((dtype) => [dtype, arrayOf(dtype), operatorsOf(dtype)]),
  );
});

for (const dtype of DTYPES) {
  const { bytes, float, id } = TYPE_NAMED[dtype];

  describe(dtype, () => {
    for (const op of operatorsOf(dtype)) {
      test(`${op} folds any sources into any targets`, () => {
        const shape = {
          ranks: fc.oneof(fc.constant(2), fc.nat(9)),
          copies: fc.constantFrom(1, 1, 2, 2, 3, 8),
        };
        check(60, { ...placement, ...shape }, ({ count, seed, start, inPlace, ranks, copies }) => {
          const layout = new Layout(start);
          const inputs = repeat(ranks, (rank) => randomArray(dtype, count, seed + rank));
          const sources = inputs.map((input) => layout.place(input));
          const targets = repeat(copies, (copy) =>
            inPlace && copy < ranks ? sources[(seed + copy) % ranks] : layout.reserve(count * bytes),
          );
          layout.reduce(dtype, op, count, { sources, targets });
          const expected = reduceOracle(dtype, op, inputs, { length: count });
          for (const target of targets) assertSame(dtype, arrayAt(dtype, target, count), expected);
        });
      });

      test(`${op} loses nothing in partial results`, () => {
        const shape = {
          first: fc.integer({ min: 1, max: 3 }),
          lifted: fc.nat(2),
          direct: fc.nat(2),
          copies: fc.nat(2),
        };
        check(30, { ...placement, ...shape }, ({ count, seed, start, inPlace, first, lifted, direct, copies }) => {
          const layout = new Layout(start);
          const divisor = first + lifted + direct;
          const inputs = repeat(divisor, (rank) => randomArray(dtype, count, seed + rank));
          const sources = inputs.map((input) => layout.place(input));
          const partial = () => layout.reservePartial(dtype, op, count);
          const partialSources = [first, ...Array(lifted).fill(1)].map((ranks) => {
            const target = partial();
            layout.reduce(dtype, op, count, { sources: sources.splice(0, ranks), partialTargets: [target], divisor });
            return target;
          });
          const partialTargets = [inPlace ? partialSources.at(-1) : partial(), ...repeat(seed % 2, partial)];
          const targets = repeat(copies, () => layout.reserve(count * bytes));
          layout.reduce(dtype, op, count, { partialSources, sources, partialTargets, targets, divisor });
          for (const source of partialTargets) {
            const target = layout.reserve(count * bytes);
            layout.reduce(dtype, op, count, { partialSources: [source], sources: [], targets: [target], divisor });
            targets.push(target);
          }
          const expected = reduceOracle(dtype, op, inputs);
          for (const target of targets) assertSame(dtype, arrayAt(dtype, target, count), expected);
        });
      });
    }

    test('scale multiplies and rounds', () => {
      const factor = float
        ? fc.oneof(fc.double(), fc.constantFrom(0.1, -1 / 3, 0.5, 3, 1e-5))
        : fc.oneof(fc.maxSafeInteger(), fc.integer({ min: -5, max: 5 }));
      check(60, { ...placement, factor }, ({ count, seed, start, inPlace, factor }) => {
        const layout = new Layout(start);
        const input = randomArray(dtype, count, seed);
        const source = layout.place(input);
        const target = inPlace ? source : layout.reserve(count * bytes);
        layout.guard([[target, count * bytes]], () => kernels.scale(id, target, source, count, factor));
        assertSame(dtype, arrayAt(dtype, target, count), reduceOracle(dtype, 'sum', [input], { scales: [factor] }));
      });
    });

    // Reading one byte too many traps here.
    test('a source may end where memory ends', () => {
      for (const count of [1, 3, 16, 128, EVERY_PATH]) {
        const input = randomArray(dtype, count, count);
        const last = MEMORY_BYTES - input.byteLength;
        for (const op of operatorsOf(dtype)) {
          const layout = new Layout();
          const target = layout.reserve(input.byteLength);
          const expected = reduceOracle(dtype, op, [input, input]);
          bytesAt(last, input.byteLength).set(bytesOf(input));
          layout.reduce(dtype, op, count, { sources: [last, last], targets: [target] });
          assertSame(dtype, arrayAt(dtype, target, count), expected, op);

          const partial = layout.reservePartial(dtype, op, count);
          const partialBytes = count * accumulatorBytes(TYPE_NAMED[dtype], OPERATORS.indexOf(op));
          layout.reduce(dtype, op, count, { sources: [last], partialTargets: [partial] });
          bytesAt(MEMORY_BYTES - partialBytes, partialBytes).set(bytesAt(partial, partialBytes));
          const partialSources = Array(2).fill(MEMORY_BYTES - partialBytes);
          layout.reduce(dtype, op, count, { partialSources, sources: [], targets: [target], divisor: 2 });
          assertSame(dtype, arrayAt(dtype, target, count), expected, `partial ${op}`);
        }
        bytesAt(last, input.byteLength).set(bytesOf(input));
        kernels.scale(id, last, last, count, 3);
        assertSame(dtype, arrayAt(dtype, last, count), reduceOracle(dtype, 'sum', [input], { scales: [3] }), 'scale');
      }
    });
  });
}

test('256 sources go to 256 targets', () => {
  const layout = new Layout();
  const inputs = repeat(256, (rank) => randomArray('int32', EVERY_PATH, rank));
  const sources = inputs.map((input) => layout.place(input));
  layout.reduce('int32', 'sum', EVERY_PATH, { sources, targets: sources });
  const expected = reduceOracle('int32', 'sum', inputs);
  for (const target of sources) assertSame('int32', arrayAt('int32', target, EVERY_PATH), expected);
});

describe('arithmetic', () => {
  test('NaN wins min and max from any rank, and -0 is below +0', () => {
    for (const dtype of FLOATS) {
      for (const ranks of [2, 3]) {
        for (let odd = 0; odd < ranks; odd++) {
          const among = (usual, unusual) => repeat(ranks, (rank) => (rank === odd ? unusual : usual));
          assertReduces(dtype, 'min', among(-1, NaN), NaN);
          assertReduces(dtype, 'max', among(1, NaN), NaN);
          assertReduces(dtype, 'min', among(0, -0), -0);
          assertReduces(dtype, 'max', among(-0, 0), 0);
        }
      }
    }
  });

  test('a sum of negative zeros is negative', () => {
    for (const dtype of FLOATS) {
      assertReduces(dtype, 'sum', [-0], -0);
      assertReduces(dtype, 'avg', [-0, -0], -0);
    }
  });

  test('sources fold from left to right', () => {
    assertReduces('float32', 'sum', [1e8, 1, -1e8, 1], 1);
  });

  test('an integer average truncates toward zero and never wraps', () => {
    assertReduces('int32', 'avg', [1, 2, 4], 2);
    assertReduces('int32', 'avg', [-1, -2, -4], -2);
    assertReduces('int8', 'avg', Array(4).fill(100), 100);
    assertReduces('int64', 'avg', Array(3).fill(2n ** 53n + 1n), 2n ** 53n + 1n);
    assertReduces('int64', 'avg', [-(2n ** 32n), -(2n ** 32n)], -(2n ** 32n));
    assertReduces('int64', 'avg', [-1n, 0n], 0n);
  });

  test('an integer average is exact for up to 65,536 contributions', () => {
    for (const dtype of INTEGERS) {
      const [smallest, largest] = ['max', 'min'].map(
        (op) => toValues(dtype, reduceOracle(dtype, op, [], { length: 1 }))[0],
      );
      const edges = [smallest, smallest + 1n, largest - 1n, largest];
      // All ranks but one hold the same value, which puts sums on and right beside the multiples of the divisor.
      const usual = randomArray(dtype, EVERY_PATH, 1);
      usual.set(
        fromValues(
          dtype,
          repeat(24, (index) => edges[index % 4]),
        ),
      );
      const usualValues = toValues(dtype, usual);
      const odd = fromValues(
        dtype,
        usualValues.map((value, index) => value + BigInt((index % 3) - 1)),
      );
      const divisor = fc.oneof(fc.integer({ min: 1, max: 65536 }), fc.constantFrom(49, 32768, 65535, 65536));
      check(40, { divisor }, ({ divisor }) => {
        const layout = new Layout();
        const run = (buffers) => layout.reduce(dtype, 'avg', EVERY_PATH, { sources: [], divisor, ...buffers });
        const [source, target] = [usual, odd].map((input) => layout.place(input));
        const total = layout.reservePartial(dtype, 'avg', EVERY_PATH);
        run({ partialTargets: [total] });
        for (const digit of (divisor - 1).toString(2)) {
          run({ partialSources: [total, total], sources: digit === '1' ? [source] : [], partialTargets: [total] });
        }
        run({ partialSources: [total], sources: [target], targets: [target] });
        const means = toValues(dtype, odd).map(
          (value, index) => (usualValues[index] * BigInt(divisor - 1) + value) / BigInt(divisor),
        );
        assertSame(dtype, arrayAt(dtype, target, EVERY_PATH), fromValues(dtype, means));
      });
    }
  });

  test('every narrow float meets every kind of other', () => {
    for (const dtype of NARROW_FLOATS) {
      const patterns = 2 ** (8 * TYPE_NAMED[dtype].bytes);
      const every = arrayOf(dtype).from({ length: 2 ** 16 }, (_, index) => index % patterns);
      // For float8 the first of these makes every pair. The second is close in size, which is where sums round.
      for (const other of [(index) => (index >> 8) * 257, (index) => index ^ 0x8105]) {
        const inputs = [every, every.map((_, index) => other(index))];
        for (const op of operatorsOf(dtype))
          assertSame(dtype, reduce(dtype, op, inputs), reduceOracle(dtype, op, inputs));
      }
    }
  });

  test('narrow floats accumulate in float32 and round once', () => {
    assertReduces('float16', 'avg', Array(4).fill(60000), 60000);
    assertReduces('float16', 'avg', Array(10).fill(65504), 65504);
    assertReduces('float16', 'avg', Array(4).fill(2 ** -24), 2 ** -24);
    assertReduces('bfloat16', 'sum', [256, 1, 1, 1, 1], 260);
    assertReduces('float16', 'sum', [65504, 16], Infinity);
    assertReduces('float8e4m3', 'sum', [448, 448, -448], 448);
    assertReduces('float8e4m3', 'sum', [448, 32], NaN);
  });
});

describe('encode and decode', () => {
  test('known values have their published bits', () => {
    const known = {
      float16: [[1, -2, 65504, 2 ** -24, Infinity], Uint16Array.of(0x3c00, 0xc000, 0x7bff, 1, 0x7c00)],
      bfloat16: [[1, -2, 3.140625, 2 ** -133, Infinity], Uint16Array.of(0x3f80, 0xc000, 0x4049, 1, 0x7f80)],
      float8e4m3: [[1, -2, 448, 2 ** -9], Uint8Array.of(0x38, 0xc0, 0x7e, 1)],
      float8e5m2: [[1, -2, 57344, 2 ** -16, Infinity], Uint8Array.of(0x3c, 0xc0, 0x7b, 1, 0x7c)],
    };
    for (const [dtype, [values, bits]] of Object.entries(known)) {
      assert.deepEqual(encode(values, dtype), bits);
      assert.deepEqual(decode(bits, dtype), Float32Array.from(values));
    }
  });

  for (const dtype of NARROW_FLOATS) {
    const codes = arrayOf(dtype).from(repeat(256 ** TYPE_NAMED[dtype].bytes, (code) => code));
    const values = toValues(dtype, codes);
    const assertEncodes = (floats) => assertSame(dtype, encode(floats, dtype), fromValues(dtype, floats));

    test(`every ${dtype} decodes exactly and encodes back`, () => {
      const decoded = decode(codes, dtype);
      assertSame('float32', decoded, Float32Array.from(values));
      assertSame(dtype, encode(decoded, dtype), codes);
    });

    test(`${dtype} rounds rightly at and beside every tie`, () => {
      const ties = values.flatMap((value, code) => {
        if (!Number.isFinite(value)) return [];
        const step = Number.isFinite(values[code + 1]) ? values[code + 1] - value : value - values[code - 1];
        return [value + step / 2];
      });
      const bits = new Uint32Array(Float32Array.from(ties).buffer);
      for (const nudge of [-1, 0, 1]) assertEncodes(new Float32Array(bits.map((word) => word + nudge).buffer));
    });

    test(`${dtype} takes any float32, and NaN with any payload`, () => {
      assertEncodes(new Float32Array(randomArray('uint32', 50_001, SEED).buffer));
      const payloads = [...repeat(0xffff, (low) => low + 1), 0x400000, 0x408000, 0x7fffff];
      const nans = Uint32Array.from(payloads.flatMap((payload) => [0x7f800000 + payload, 0xff800000 + payload]));
      assertEncodes(new Float32Array(nans.buffer));
    });
  }

  test('views, buffers, other arrays and empty arrays work', () => {
    assert.deepEqual(encode(Float32Array.of(9, 1, 9).subarray(1, 2), 'float16'), Uint16Array.of(0x3c00));
    assert.deepEqual(encode(Float64Array.of(1), 'float16'), Uint16Array.of(0x3c00));
    assert.deepEqual(decode(Buffer.from([0x38]), 'float8e4m3'), Float32Array.of(1));
    assert.deepEqual(encode([], 'float8e5m2'), new Uint8Array(0));
  });

  test('a bad argument is refused by name', () => {
    const refused = (call, message) =>
      assert.throws(call, { name: 'CollectiveError', code: 'InvalidArgument', message });
    refused(() => encode([1], 'float32'), /`dtype` must be one of float16, bfloat16, float8e4m3, float8e5m2/);
    refused(() => decode(new Uint16Array(1)), /`dtype`/);
    for (const values of [null, undefined, 3, '12', {}, { length: -1 }])
      refused(() => encode(values, 'float16'), /`values`/);
    refused(() => encode([1, '2'], 'float16'), /`values\[1\]` must be a number/);
    refused(() => encode(new BigInt64Array(1), 'float16'), /`values\[0\]`/);
    refused(() => decode(new Uint8Array(2), 'bfloat16'), /`array` must be a Uint16Array/);
    refused(() => decode([1], 'float8e4m3'), /`array` must be a Uint8Array/);
  });
});

describe('the oracle', () => {
  test('exact arrays reduce alike in any order', () => {
    for (const dtype of FLOATS) {
      const inputs = repeat(33, (rank) => randomArray(dtype, 200, rank, { exact: true }));
      for (const op of operatorsOf(dtype)) {
        assertSame(dtype, reduceOracle(dtype, op, inputs.toReversed()), reduceOracle(dtype, op, inputs), op);
      }
    }
  });

  test('assertSame names the first difference, the sign of a zero included', () => {
    const [actual, expected] = [Float32Array.of(NaN, -0, 1), Float32Array.of(NaN, 0, 2)];
    assert.throws(() => assertSame('float32', actual, expected), /element 1 of 3 is -0, expected 0/);
    assert.throws(
      () => assertSame('float16', Uint16Array.of(0x7c00), Uint16Array.of(0x7c01)),
      /is Infinity, expected NaN/,
    );
  });
});

// Short runs stay in V8's baseline tier, but real work runs in the optimising one, which picks other instructions.
if (!process.execArgv.includes('--no-liftoff')) {
  test('all of this holds in optimised code too', () => {
    const { status, stdout } = spawnSync(process.execPath, ['--no-liftoff', import.meta.filename], {
      env: { ...process.env, NODE_TEST_CONTEXT: undefined },
      encoding: 'utf8',
    });
    assert.equal(status, 0, stdout);
  });
}
