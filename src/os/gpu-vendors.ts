// Everything in which CUDA and HIP differ, besides the names of their functions.
import { join } from 'node:path';
import koffi from 'koffi';
import { bind } from './libc.js';

export interface Vendor {
  readonly name: 'CUDA' | 'HIP';
  /** Which of a function's two names is this vendor's. */
  readonly column: 0 | 1;
  /** The files of the driver and of the compiler, newest first. */
  readonly drivers: readonly string[];
  readonly compilers: readonly string[];
  readonly compilerName: string;
  /** The variable that says where the toolkit is, and its usual place. */
  readonly home: readonly [variable: string, usual: string];
  /** The variable that sets how many streams can be stuck without holding up another, and a generous value. */
  readonly queues: readonly [variable: string, count: string];
  readonly multiprocessorAttribute: number;
  /** Those that give the architecture's name, where the compiler must be told it. */
  readonly versionAttributes: readonly number[];
  /** Pinned memory that every device can reach, and sees changes in while a kernel runs. */
  readonly pinnedFlags: number;
  /** Peer access is granted to a context, and not to a device. */
  readonly peersAreContexts: boolean;
  /** Every product is rounded before it is added. Without an architecture, HIP compiles for the current device. */
  compilerOptions(architecture: string | undefined): string[];
}

const CUDA: Vendor = {
  name: 'CUDA',
  column: 0,
  drivers: ['libcuda.so.1'],
  compilers: ['libnvrtc.so.13', 'libnvrtc.so.12'],
  compilerName: 'NVRTC',
  home: ['CUDA_HOME', '/usr/local/cuda'],
  queues: ['CUDA_DEVICE_MAX_CONNECTIONS', '32'],
  multiprocessorAttribute: 16,
  versionAttributes: [75, 76],
  pinnedFlags: 0x3,
  peersAreContexts: true,
  compilerOptions: (architecture) => ['-std=c++17', '--fmad=false', `-arch=${architecture}`],
};

const HIP: Vendor = {
  name: 'HIP',
  column: 1,
  drivers: ['libamdhip64.so.7', 'libamdhip64.so.6'],
  compilers: ['libhiprtc.so.7', 'libhiprtc.so.6'],
  compilerName: 'hipRTC',
  home: ['ROCM_PATH', '/opt/rocm'],
  queues: ['GPU_MAX_HW_QUEUES', '16'],
  multiprocessorAttribute: 63,
  versionAttributes: [],
  pinnedFlags: 0x40000003,
  peersAreContexts: false,
  compilerOptions: (architecture) => [
    '-std=c++17',
    '-O3',
    '-ffp-contract=off',
    ...(architecture ? [`--offload-arch=${architecture}`] : []),
  ],
};

export const VENDORS: readonly Vendor[] = [CUDA, HIP];

type Library = ReturnType<typeof koffi.load>;

const dlopen = bind<[path: string, flags: number]>('uintptr_t dlopen(const char *, int)');
/** These libraries start threads, so they must stay when the worker that loaded them ends. */
const LAZY_AND_FOR_GOOD = 0x1001;

/** Loads the first of these files that the system's loader finds, or that the toolkit has. */
export function openLibrary({ home: [variable, usual] }: Vendor, files: readonly string[]): Library | undefined {
  const home = process.env[variable] || usual;
  const paths = ['', join(home, 'lib64'), join(home, 'lib')].flatMap((at) => files.map((file) => join(at, file)));
  const path = paths.find((candidate) => dlopen(candidate, LAZY_AND_FOR_GOOD) !== 0);
  return path === undefined ? undefined : koffi.load(path);
}
