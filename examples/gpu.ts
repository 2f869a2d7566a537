// An all-reduce on GPU memory between two kernels of our own, which integrate 4 / (1 + x²) from 0 to 1.
//   npx tsccl run -n 2 gpu.ts        It needs the CUDA toolkit. Ranks may share a device.
import koffi from 'koffi';
import { init } from 'tsccl';
import { Device } from 'tsccl/gpu';

const BINS = 1 << 20;
const SAMPLES = 64;
const SOURCE = `
extern "C" __global__ void sample(float *bins, int rank, int size) {
  const int bin = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0;
  for (int at = rank; at < ${SAMPLES}; at += size) {
    const double x = (bin + (at + 0.5) / ${SAMPLES}) / ${BINS};
    sum += 4 / (1 + x * x);
  }
  bins[bin] = sum;
}
extern "C" __global__ void normalise(float *bins) { bins[blockIdx.x * blockDim.x + threadIdx.x] /= ${SAMPLES}; }`;

await using comm = await init({ device: 'local' });
const device = new Device(comm.peers[comm.rank].device ?? 0);
using stream = device.createStream();
using bins = device.alloc('float32', BINS);

// Our side of CUDA, as any other library would have it. It shares the device's primary context with tsccl.
const toolkit = process.env.CUDA_HOME ?? '/usr/local/cuda';
const libraries = { cu: koffi.load('libcuda.so.1'), nv: koffi.load(`${toolkit}/lib64/libnvrtc.so`) };
const handle = new BigUint64Array(1);

/** Calls a function whose parameters are all pointers or integers, and gives what it left in `handle`. */
function call(name: string, ...values: (number | bigint | ArrayBufferView | string)[]): bigint {
  const types = values.map((value) => ({ object: 'void *', string: 'str' })[typeof value as string] ?? 'uintptr_t');
  const status = libraries[name.slice(0, 2) as 'cu'].func(name, 'int', types)(...values);
  if (status !== 0) throw new Error(`${name} failed with ${status}`);
  return handle[0];
}

call('cuCtxSetCurrent', call('cuDevicePrimaryCtxRetain', handle, device.index));
const program = call('nvrtcCreateProgram', handle, SOURCE, 'example.cu', 0, 0, 0);
call('nvrtcCompileProgram', program, 0, 0);
const ptx = Buffer.alloc(Number(call('nvrtcGetPTXSize', program, handle)));
call('nvrtcGetPTX', program, ptx);
const module = call('cuModuleLoadData', handle, ptx);
// Looking a kernel up may load it, which waits for the device: do that before any collective is running.
const [sample, normalise] = ['sample', 'normalise'].map((name) => call('cuModuleGetFunction', handle, module, name));

function enqueue(kernel: bigint, ...values: (number | bigint)[]): void {
  const cells = values.map((value) => BigInt64Array.of(BigInt(value)));
  const pointers = BigUint64Array.from(cells, (cell) => koffi.address(cell));
  call('cuLaunchKernel', kernel, BINS / 256, 1, 1, 256, 1, 1, 0, stream.handle, pointers, 0);
}

// Nothing here waits: the stream runs the three in order.
enqueue(sample, bins.pointer, comm.rank, comm.size);
comm.allReduce(bins, { stream });
enqueue(normalise, bins.pointer);

const values = await bins.read({ stream });
await stream.synchronize();
if (comm.rank === 0)
  console.log(JSON.stringify({ ranks: comm.size, mean: values.reduce((sum, value) => sum + value) / BINS }));
