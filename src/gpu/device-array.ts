import { isOptions } from '../communicator/arguments.js';
import type { Span } from '../communicator/span.js';
import type { ArrayOf, DeviceData } from '../communicator/types.js';
import { CollectiveError } from '../errors/collective-error.js';
import { invalid } from '../errors/invalid.js';
import type { DType, ElementType } from '../kernels/table.js';
import { type DeviceStream, streamOn } from './device-stream.js';
import { elementsOf } from './elements.js';
import type { Gpu } from './gpu.js';
import { checkNotHeld } from './held.js';
import { spanAt } from './spans.js';
import { afterAll, type Timeline, type Waiter } from './timeline.js';
import { download, duplicate, repeat, upload } from './transfers.js';

export interface TransferOptions {
  /** The device's default stream, unless another is given. */
  stream?: DeviceStream;
}

/** What an array and its subarrays share. */
interface Memory {
  readonly gpu: Gpu;
  /** The allocation to free, or 0. */
  readonly owned: number;
  disposed: boolean;
}

/** Kernels that are already in this thread's streams may still use it. */
function release({ gpu, owned }: Pick<Memory, 'gpu' | 'owned'>): void {
  if (owned !== 0) gpu.tidy(() => afterAll(gpu, () => gpu.free(owned)));
}

const collected = new FinalizationRegistry(release);

/** Elements of one type in a device's memory. Get one from `device.alloc()` or `device.wrap()`. */
export class DeviceArray<D extends DType = DType> implements DeviceData, Disposable {
  readonly dtype: D;
  readonly length: number;
  /** The device address of the first element. It is valid only while an array that covers it is alive. */
  readonly pointer: bigint;
  readonly #span: Span;
  readonly #memory: Memory;
  readonly #whole: boolean;

  private constructor(memory: Memory, type: ElementType, address: number, length: number, whole: boolean) {
    this.dtype = type.name as D;
    this.length = length;
    this.pointer = BigInt(address);
    this.#memory = memory;
    this.#whole = whole;
    this.#span = spanAt(address, length, type, this, (count) => DeviceArray.allocate(memory.gpu, type, count));
  }

  /** @internal */
  static allocate<D extends DType>(gpu: Gpu, type: ElementType, length: number): DeviceArray<D> {
    const bytes = length * type.bytes;
    const memory = { gpu, owned: bytes === 0 ? 0 : gpu.allocate(bytes, bytes), disposed: false };
    collected.register(memory, { gpu, owned: memory.owned }, memory);
    return new DeviceArray(memory, type, memory.owned, length, true);
  }

  /** @internal */
  static over<D extends DType>(gpu: Gpu, type: ElementType, address: number, length: number): DeviceArray<D> {
    return new DeviceArray({ gpu, owned: 0, disposed: false }, type, address, length, true);
  }

  /** @internal Checks an argument. */
  static spanOn(gpu: Gpu, value: unknown, name: string): Span {
    if (!(value instanceof DeviceArray) || value.#memory.gpu !== gpu) {
      throw invalid(name, `a DeviceArray on device ${gpu.index}, as this call runs there`, value);
    }
    if (value.#memory.disposed) throw new CollectiveError('InvalidUsage', `\`${name}\` has been disposed`);
    return value.#span;
  }

  get [Symbol.toStringTag](): string {
    return `DeviceArray<${this.dtype}>`;
  }

  /** A view of part of the array. The indexes mean what they do for a typed array. */
  subarray(begin = 0, end = this.length): DeviceArray<D> {
    const [first, last] = Object.entries({ begin, end }).map(([name, index]) => {
      if (!Number.isInteger(index)) throw invalid(name, 'a whole number', index);
      return index < 0 ? Math.max(0, this.length + index) : Math.min(index, this.length);
    });
    const { type } = this.#span;
    const address = Number(this.pointer) + first * type.bytes;
    return new DeviceArray(this.#memory, type, address, Math.max(0, last - first), false);
  }

  /** Sets every element. */
  fill(value: number | bigint, options?: TransferOptions): Promise<void> {
    return this.#transfer('fill this array', options, (timeline, address, done) => {
      const pattern = elementsOf(this.#span.type, [value], 'value');
      repeat(timeline, address, this.length * pattern.length, pattern, done);
    });
  }

  /**
   * Copies values to the device, as they are now, or another array on it. Numbers are converted to the type; the kind
   * of array that stores it is copied bit for bit.
   */
  write(values: ArrayLike<number | bigint> | DeviceArray<D>, options?: TransferOptions): Promise<void> {
    return this.#transfer('write this array', options, (timeline, address, done) => {
      if (typeof values !== 'object' || values?.length !== this.length) {
        throw invalid('values', `an array or a list of ${this.length} elements`, values);
      }
      const { type } = this.#span;
      if (!(values instanceof DeviceArray)) return upload(timeline, address, elementsOf(type, values, 'values'), done);
      const source = DeviceArray.spanOn(this.#memory.gpu, values, 'values');
      if (source.type !== type || source.overlaps(this.#span)) {
        throw invalid('values', `an array of ${type.name} that does not overlap this one`, values);
      }
      checkNotHeld(source, 'copy this array');
      duplicate(timeline, address, Number(values.pointer), this.length * type.bytes, done);
    });
  }

  /** A copy of the elements. Floats narrower than 32 bits come as their bits, for `decode`. */
  async read(options?: TransferOptions): Promise<ArrayOf[D]> {
    const copy = new this.#span.type.array(this.length);
    await this.#transfer('read this array', options, (timeline, address, done) => {
      download(timeline, copy.buffer, address, done);
    });
    return copy as ArrayOf[D];
  }

  /** Frees an array made by `alloc`, once the work in this thread's streams has ended. On a subarray it does nothing. */
  [Symbol.dispose](): void {
    const memory = this.#memory;
    if (!this.#whole || memory.disposed) return;
    checkNotHeld(this.#span, 'dispose of this array');
    memory.disposed = true;
    collected.unregister(memory);
    release(memory);
  }

  #transfer(
    action: string,
    options: TransferOptions = {},
    enqueue: (timeline: Timeline, address: number, done: Waiter) => void,
  ): Promise<void> {
    return new Promise((resolve, reject) => {
      const { gpu } = this.#memory;
      if (!isOptions(options) || Object.keys(options).some((name) => name !== 'stream')) {
        throw invalid('options', 'an object such as { stream }', options);
      }
      checkNotHeld(DeviceArray.spanOn(gpu, this, 'The array'), action);
      enqueue(streamOn(gpu, options.stream).timeline, Number(this.pointer), (error) =>
        error ? reject(error) : resolve(),
      );
    });
  }
}
