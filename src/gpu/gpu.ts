// One device as this thread sees it: its primary context, its memory and the kernels.
import { CollectiveError } from '../errors/collective-error.js';
import { invalid } from '../errors/invalid.js';
import { type Driver, findDevices, obtain } from '../os/gpu-driver.js';
import { addressOf } from '../os/libc.js';
import { compiledKernel } from './kernels/cache.js';
import { KERNEL_NAMES } from './kernels/source.js';

export const enum StreamKind {
  /** It takes turns with the legacy default stream, which is what most libraries use. */
  Default,
  Independent,
}

/** Streams take turns in a few hardware queues, where one that waits holds up the others. Each priority has its own. */
const URGENT = -100;

let found: ReturnType<typeof findDevices> | null = null;
const opened: Gpu[] = [];

function devices() {
  if (found === null) found = findDevices();
  return found;
}

export function deviceCount(): number {
  return devices()?.count ?? 0;
}

export function openGpu(index: unknown, name: string): Gpu {
  const { driver, count = 0 } = devices() ?? {};
  if (!driver) {
    throw new CollectiveError(
      'DeviceError',
      'There is no GPU to use. Install an NVIDIA driver for CUDA 12 or later (libcuda.so.1) or ROCm 6 or later ' +
        '(libamdhip64.so), and check that CUDA_VISIBLE_DEVICES or HIP_VISIBLE_DEVICES hides nothing',
    );
  }
  if (typeof index !== 'number' || !Number.isInteger(index) || index < 0 || index >= count) {
    throw invalid(name, `the index of a device, from 0 to ${count - 1}`, index);
  }
  opened[index] ??= new Gpu(driver, index);
  return opened[index];
}

export function uuidOf(driver: Driver, index: number): string {
  const uuid = Buffer.alloc(16);
  driver.deviceUuid(uuid, index);
  return uuid.toString('hex');
}

export class Gpu {
  readonly driver: Driver;
  readonly index: number;
  readonly name: string;
  readonly multiprocessors: number;
  readonly context: number;
  /** Allocations go through a stream that never waits for a peer. Plain ones would wait for the whole device. */
  readonly #errands: number;
  readonly #spareStreams: number[] = [];
  #kernels: Record<string, number> | undefined;

  constructor(driver: Driver, index: number) {
    this.driver = driver;
    this.index = index;
    const name = Buffer.alloc(256);
    driver.deviceName(name, name.length, index);
    this.name = name.toString('utf8', 0, name.indexOf(0));
    this.multiprocessors = obtain(driver.deviceAttribute, driver.vendor.multiprocessorAttribute, index);
    this.context = obtain(driver.retainContext, index);
    this.#errands = this.createStream(StreamKind.Independent, URGENT);
  }

  /** Makes the device current for an action, and puts back any other that was. */
  use<T>(action: (driver: Driver) => T): T {
    const { driver } = this;
    const current = obtain(driver.currentContext);
    if (current === this.context) return action(driver);
    driver.pushContext(this.context);
    try {
      return action(driver);
    } finally {
      if (current !== 0) driver.popContext(0);
    }
  }

  createStream(kind: StreamKind, priority = 0): number {
    return this.use((driver) => obtain(driver.createStream, kind, priority));
  }

  /** Making a stream sometimes waits for the whole device, so some are made while that is safe, and all are reused. */
  stockStreams(count: number): void {
    while (this.#spareStreams.length < count) this.#spareStreams.unshift(this.createStream(StreamKind.Independent));
  }

  takeStream(): number {
    return this.#spareStreams.pop() ?? this.createStream(StreamKind.Independent);
  }

  giveStream(handle: number): void {
    this.#spareStreams.push(handle);
  }

  /** Memory that any stream can use at once. Its first `zeroed` bytes are zeros. */
  allocate(bytes: number, zeroed = 0): number {
    return this.use((driver) => this.clear(obtain(driver.allocate, bytes, this.#errands), zeroed));
  }

  clear(address: number, bytes: number): number {
    this.use((driver) => {
      if (bytes > 0) driver.setBytes(address, 0, bytes, this.#errands);
      driver.finishStream(this.#errands);
    });
    return address;
  }

  /** A copy of a table, in device memory. */
  store(table: BigInt64Array | Float64Array): number {
    return this.use((driver) => {
      const address = obtain(driver.allocate, table.byteLength, this.#errands);
      driver.upload(address, addressOf(table.buffer, table.byteOffset), table.byteLength, this.#errands);
      driver.finishStream(this.#errands);
      return address;
    });
  }

  /** For memory that no kernel will touch again. */
  free(address: number): void {
    this.tidy((driver) => driver.free(address, this.#errands));
  }

  /** Gives something back. That fails only once the device has, which whoever uses it next is told. */
  tidy(action: (driver: Driver) => unknown): void {
    try {
      this.use(action);
    } catch {}
  }

  /** Undefined where the compiler finds that out itself. */
  get architecture(): string | undefined {
    const { deviceAttribute, vendor } = this.driver;
    const version = vendor.versionAttributes.map((part) => obtain(deviceAttribute, part, this.index));
    return version.length > 0 ? `sm_${version.join('')}` : undefined;
  }

  /** Loading them may wait for every kernel on the device, so that is done before a communicator has any. */
  get kernels(): Readonly<Record<string, number>> {
    this.#kernels ??= this.use((driver) => {
      const module = obtain(driver.loadModule, compiledKernel(driver.vendor, this.architecture, this.name));
      return Object.fromEntries(KERNEL_NAMES.map((name) => [name, obtain(driver.findKernel, module, name)]));
    });
    return this.#kernels;
  }
}
