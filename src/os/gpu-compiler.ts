// NVRTC or hipRTC.
import { CollectiveError } from '../errors/collective-error.js';
import { openLibrary, type Vendor } from './gpu-vendors.js';

/** Compiles source text to a module for the driver. It needs no device if it is given an architecture. */
export function compile(vendor: Vendor, source: string, architecture: string | undefined): Buffer {
  const { compilerName, compilers, home, column } = vendor;
  const library = openLibrary(vendor, compilers);
  if (!library) {
    throw new CollectiveError(
      'DeviceError',
      `${compilerName} compiles tsccl's kernels, and ${compilers.join(' or ')} cannot be loaded. Install it, ` +
        `then add its folder to LD_LIBRARY_PATH or set ${home[0]} to the toolkit`,
    );
  }
  const bind = (name: string, ...parameters: string[]) =>
    library.func(`${['nvrtc', 'hiprtc'][column]}${name}`, 'int', parameters);
  const program = new BigUint64Array(1);
  const fetch = (what: string) => {
    const size = new BigUint64Array(1);
    bind(`Get${what}Size`, 'uintptr_t', 'void *')(program[0], size);
    const contents = Buffer.alloc(Number(size[0]));
    bind(`Get${what}`, 'uintptr_t', 'void *')(program[0], contents);
    return contents;
  };

  const options = vendor.compilerOptions(architecture);
  bind('CreateProgram', 'void *', 'str', 'str', 'int', 'void *', 'void *')(program, source, 'tsccl.cu', 0, null, null);
  try {
    if (bind('CompileProgram', 'uintptr_t', 'int', 'str *')(program[0], options.length, options) === 0) {
      return fetch(['CUBIN', 'Code'][column]);
    }
    throw new CollectiveError(
      'DeviceError',
      `${compilerName} cannot compile tsccl's kernels for ${architecture ?? 'this device'}; install a release that ` +
        `supports the device. It says:\n${fetch('ProgramLog').toString().replaceAll('\0', '')}`,
    );
  } finally {
    bind('DestroyProgram', 'void *')(program);
  }
}
