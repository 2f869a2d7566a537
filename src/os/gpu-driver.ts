// The CUDA driver API or HIP, behind one set of names. Handles and addresses travel as plain numbers.
import koffi from 'koffi';
import { CollectiveError } from '../errors/collective-error.js';
import { openLibrary, VENDORS, type Vendor } from './gpu-vendors.js';
import { bind } from './libc.js';

const TYPES = {
  i: 'int',
  u: 'uint32_t',
  /** An address, a handle or a size. */
  a: 'uintptr_t',
  /** An array that is read or filled. */
  p: 'void *',
  s: 'const char *',
  t: koffi.out(koffi.pointer('const char *')),
  h: koffi.struct({ bytes: koffi.array('uint8_t', 64) }),
};

/** CUDA's name, HIP's, and the parameters. Where HIP takes one more at the end, CUDA is given it too and ignores it. */
const FUNCTIONS = {
  init: ['cuInit', 'hipInit', 'u'],
  errorName: ['cuGetErrorName', 'hipDrvGetErrorName', 'it'],
  deviceCount: ['cuDeviceGetCount', 'hipGetDeviceCount', 'p'],
  deviceName: ['cuDeviceGetName', 'hipDeviceGetName', 'pii'],
  deviceUuid: ['cuDeviceGetUuid_v2', 'hipDeviceGetUuid', 'pi'],
  deviceAttribute: ['cuDeviceGetAttribute', 'hipDeviceGetAttribute', 'pii'],
  retainContext: ['cuDevicePrimaryCtxRetain', 'hipDevicePrimaryCtxRetain', 'pi'],
  currentContext: ['cuCtxGetCurrent', 'hipCtxGetCurrent', 'p'],
  pushContext: ['cuCtxPushCurrent_v2', 'hipCtxPushCurrent', 'a'],
  popContext: ['cuCtxPopCurrent_v2', 'hipCtxPopCurrent', 'a'],
  enablePeer: ['cuCtxEnablePeerAccess', 'hipDeviceEnablePeerAccess', 'au'],

  allocateShared: ['cuMemAlloc_v2', 'hipExtMallocWithFlags', 'pau'],
  freeShared: ['cuMemFree_v2', 'hipFree', 'a'],
  allocate: ['cuMemAllocAsync', 'hipMallocAsync', 'paa'],
  free: ['cuMemFreeAsync', 'hipFreeAsync', 'aa'],
  defaultPool: ['cuDeviceGetDefaultMemPool', 'hipDeviceGetDefaultMemPool', 'pi'],
  sharePool: ['cuMemPoolSetAccess', 'hipMemPoolSetAccess', 'apa'],
  pointerAttribute: ['cuPointerGetAttribute', 'hipPointerGetAttribute', 'pia'],
  exportMemory: ['cuIpcGetMemHandle', 'hipIpcGetMemHandle', 'pa'],
  importMemory: ['cuIpcOpenMemHandle_v2', 'hipIpcOpenMemHandle', 'phu'],
  closeImport: ['cuIpcCloseMemHandle', 'hipIpcCloseMemHandle', 'a'],
  allocatePinned: ['cuMemHostAlloc', 'hipHostMalloc', 'pau'],
  freePinned: ['cuMemFreeHost', 'hipHostFree', 'a'],
  pin: ['cuMemHostRegister_v2', 'hipHostRegister', 'aau'],
  unpin: ['cuMemHostUnregister', 'hipHostUnregister', 'a'],
  pinnedAddress: ['cuMemHostGetDevicePointer_v2', 'hipHostGetDevicePointer', 'pau'],
  upload: ['cuMemcpyHtoDAsync_v2', 'hipMemcpyHtoDAsync', 'aaaa'],
  download: ['cuMemcpyDtoHAsync_v2', 'hipMemcpyDtoHAsync', 'aaaa'],
  copy: ['cuMemcpyDtoDAsync_v2', 'hipMemcpyDtoDAsync', 'aaaa'],
  setBytes: ['cuMemsetD8Async', 'hipMemsetD8Async', 'auaa'],

  createStream: ['cuStreamCreateWithPriority', 'hipStreamCreateWithPriority', 'pui'],
  queryStream: ['cuStreamQuery', 'hipStreamQuery', 'a'],
  finishStream: ['cuStreamSynchronize', 'hipStreamSynchronize', 'a'],
  writeWord: ['cuStreamWriteValue32_v2', 'hipStreamWriteValue32', 'aauu'],
  awaitWord: ['cuStreamWaitValue32_v2', 'hipStreamWaitValue32', 'aauuu'],
  createEvent: ['cuEventCreate', 'hipEventCreateWithFlags', 'pu'],
  destroyEvent: ['cuEventDestroy_v2', 'hipEventDestroy', 'a'],
  recordEvent: ['cuEventRecord', 'hipEventRecord', 'aa'],
  awaitEvent: ['cuStreamWaitEvent', 'hipStreamWaitEvent', 'aau'],

  loadModule: ['cuModuleLoadData', 'hipModuleLoadData', 'pp'],
  findKernel: ['cuModuleGetFunction', 'hipModuleGetFunction', 'pas'],
  launch: ['cuLaunchKernel', 'hipModuleLaunchKernel', 'auuuuuuuaaa'],
} as const;

/** The results that are told apart. Both vendors number them alike. */
export const enum Status {
  Success = 0,
  OutOfMemory = 2,
  NotReady = 600,
  PeerAlreadyEnabled = 704,
}

/** Each function returns its {@link Status}, and throws a `DeviceError` for one that is a failure. */
export type Driver = { readonly vendor: Vendor } & Record<keyof typeof FUNCTIONS, (...args: unknown[]) => Status>;

const HARMLESS: readonly Status[] = [Status.NotReady, Status.PeerAlreadyEnabled];

function failure(driver: Driver, symbol: string, status: Status): CollectiveError {
  const name = [`error ${status}`];
  try {
    driver.errorName(status, name);
  } catch {
    name[0] = `error ${status}`;
  }
  const advice =
    status === Status.OutOfMemory
      ? 'Dispose of arrays that are no longer needed, or put fewer ranks on the device'
      : 'Check the pointers and streams that were wrapped, and your own kernels: a fault in one lasts until the process ends';
  return new CollectiveError('DeviceError', `${symbol} failed with ${name[0]}. ${advice}`, { cause: status });
}

/** Binds every function, or gives undefined if the vendor's library is not there. */
export function loadDriver(vendor: Vendor): Driver | undefined {
  const library = openLibrary(vendor, vendor.drivers);
  if (!library) return undefined;
  const driver = { vendor } as Driver;
  for (const [name, row] of Object.entries(FUNCTIONS)) {
    const symbol = row[vendor.column];
    const parameters = [...row[2]].map((letter) => TYPES[letter as keyof typeof TYPES]);
    const native = library.func(symbol, 'int', parameters);
    driver[name as keyof typeof FUNCTIONS] = (...args) => {
      const status = native(...args);
      if (status === Status.Success || HARMLESS.includes(status)) return status;
      throw name === 'errorName' ? new RangeError(`No error is numbered ${args[0]}`) : failure(driver, symbol, status);
    };
  }
  return driver;
}

const wide = new Uint32Array(new ArrayBuffer(8));

/** Calls a function whose first parameter receives a handle, an address or a count, and returns that. */
export function obtain(call: (...args: unknown[]) => Status, ...args: unknown[]): number {
  wide[0] = wide[1] = 0;
  call(wide, ...args);
  return wide[0] + wide[1] * 2 ** 32;
}

const setenv = bind<[name: string, value: string, overwrite: number]>('int setenv(const char *, const char *, int)');

/** The first driver that has a device. */
export function findDevices(): { driver: Driver; count: number } | undefined {
  for (const vendor of VENDORS) {
    try {
      const driver = loadDriver(vendor);
      if (!driver) continue;
      // Ranks that share a device wait for each other on different streams. A worker's `process.env` is only a copy.
      setenv(...vendor.queues, 0);
      driver.init(0);
      const count = obtain(driver.deviceCount);
      if (count > 0) return { driver, count };
    } catch {
      // A driver that is too old, or that has no device, is as good as none.
    }
  }
  return undefined;
}
