import { namedType } from '../communicator/arguments.js';
import { CollectiveError } from '../errors/collective-error.js';
import { invalid } from '../errors/invalid.js';
import type { DType, ElementType } from '../kernels/table.js';
import { obtain } from '../os/gpu-driver.js';
import { DeviceArray } from './device-array.js';
import { DeviceStream, defaultStream } from './device-stream.js';
import { deviceCount, type Gpu, openGpu, StreamKind } from './gpu.js';
import { heldOn } from './held.js';
import { afterAll, Timeline, timelines } from './timeline.js';

const DEVICE_OF_POINTER = 9;

function checkLength(length: number, type: ElementType): void {
  if (!Number.isInteger(length) || length < 0 || !Number.isSafeInteger(length * type.bytes)) {
    throw invalid('length', 'a whole number of elements', length);
  }
}

function addressFrom(value: unknown, name: string, what: string): number {
  if (typeof value === 'bigint' && value >= 0 && value <= Number.MAX_SAFE_INTEGER) return Number(value);
  throw invalid(name, `${what}, as a bigint`, value);
}

/**
 * A GPU. tsccl works in its primary context, so memory and streams can be shared with other libraries.
 * @example
 * const device = new Device(0);
 * await using comm = await init({ device });
 * using gradients = device.alloc('bfloat16', 1_000_000);
 * await comm.allReduce(gradients, { op: 'avg' });
 */
export class Device {
  readonly index: number;
  /** The model, such as `NVIDIA H100 80GB HBM3`. */
  readonly name: string;
  readonly #gpu: Gpu;

  /** How many GPUs there are: 0 without a driver. */
  static count(): number {
    return deviceCount();
  }

  constructor(index = 0) {
    this.#gpu = openGpu(index, 'index');
    this.index = index;
    this.name = this.#gpu.name;
  }

  /** The stream that is used when none is given. Each thread has its own, which takes turns with the legacy stream. */
  get stream(): DeviceStream {
    return defaultStream(this.#gpu);
  }

  /** An array of zeros. Dispose of it to free it; garbage collection does so too, but knows nothing of its size. */
  alloc<D extends DType>(dtype: D, length: number): DeviceArray<D> {
    const type = namedType(dtype);
    checkLength(length, type);
    try {
      return DeviceArray.allocate(this.#gpu, type, length);
    } catch (cause) {
      const message = `Cannot allocate ${length} × ${dtype} on device ${this.index}: ${(cause as Error).message}`;
      throw new CollectiveError('DeviceError', message, { cause });
    }
  }

  /** An array over memory that another library allocated on this device, and must keep. */
  wrap<D extends DType>(pointer: bigint, dtype: D, length: number): DeviceArray<D> {
    const address = addressFrom(pointer, 'pointer', 'a device address');
    const type = namedType(dtype);
    checkLength(length, type);
    if (address % type.bytes !== 0) throw invalid('pointer', `a multiple of ${type.bytes} for ${dtype}`, pointer);
    if (length > 0 && !this.#holds(address)) throw invalid('pointer', `in the memory of device ${this.index}`, pointer);
    if (length > 0 && !this.#holds(address + length * type.bytes - 1)) {
      throw invalid('length', 'no more than the memory at `pointer` holds', length);
    }
    return DeviceArray.over(this.#gpu, type, address, length);
  }

  /** A stream that is independent of all others. */
  createStream(): DeviceStream {
    return new DeviceStream(new Timeline(this.#gpu, StreamKind.Independent), true);
  }

  /** A stream that another library made on this device, and must keep. `0n` is the legacy default stream. */
  wrapStream(handle: bigint): DeviceStream {
    const address = addressFrom(handle, 'handle', "a stream's handle");
    const known = [...timelines].find((timeline) => timeline.gpu === this.#gpu && timeline.handle === address);
    return new DeviceStream(known ?? new Timeline(this.#gpu, { handle: address }), false);
  }

  /** Waits for everything so far in this thread's streams on the device; in a wrapped one, for tsccl's own work. */
  async synchronize(): Promise<void> {
    const gpu = this.#gpu;
    const waiting = [...timelines].filter((timeline) => timeline.gpu === gpu).flatMap(heldOn);
    const passed = new Promise<void>((resolve, reject) =>
      afterAll(gpu, (error) => (error ? reject(error) : resolve())),
    );
    await Promise.all([passed, ...waiting.map((operation) => operation.ended())]);
  }

  #holds(address: number): boolean {
    try {
      return this.#gpu.use((driver) => obtain(driver.pointerAttribute, DEVICE_OF_POINTER, address)) === this.index;
    } catch {
      return false;
    }
  }
}
