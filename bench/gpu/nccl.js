// The peer: NCCL, with all its ranks on device 0, called from this thread.
import koffi from 'koffi';

const TYPES = { float32: 7, bfloat16: 9 };
const SUM = 0;
const MAX_CTAS = 64;

/** @param blocks The most for each rank: NCCL hangs unless all the ranks' blocks fit on the device together. */
export function openNccl(path, streams, blocks) {
  process.env.NCCL_MAX_CTAS = String(Math.min(blocks, MAX_CTAS));
  process.env.NCCL_MULTI_RANK_GPU_ENABLE = '1';
  const library = koffi.load(path);
  const describe = library.func('const char *ncclGetErrorString(int)');
  const bind = (name, ...parameters) => {
    const native = library.func(name, 'int', parameters);
    return (...args) => {
      const status = native(...args);
      if (status !== 0) throw new Error(`${name}: ${describe(status)}; NCCL_DEBUG=WARN says more`);
    };
  };
  const word = 'uintptr_t';
  const [start, end] = [bind('ncclGroupStart'), bind('ncclGroupEnd')];
  const reducing = (name) => {
    const call = bind(name, word, word, word, 'int', 'int', word, word);
    return (input, output, count, type, comm, stream) => call(input, output, count, type, SUM, comm, stream);
  };
  const calls = {
    allReduce: reducing('ncclAllReduce'),
    reduceScatter: reducing('ncclReduceScatter'),
    allGather: bind('ncclAllGather', word, word, word, 'int', word, word),
  };
  const version = new Int32Array(1);
  bind('ncclGetVersion', 'void *')(version);

  const handles = new BigUint64Array(streams.length);
  bind('ncclCommInitAll', 'void *', 'int', 'void *')(handles, streams.length, new Int32Array(streams.length));
  const comms = Array.from(handles, Number);

  return {
    version: `${Math.floor(version[0] / 10000)}.${Math.floor(version[0] / 100) % 100}.${version[0] % 100}`,
    /** A function that makes one grouped call. */
    prepare(collective, inputs, outputs) {
      const count = Math.min(inputs[0].length, outputs[0].length);
      const call = calls[collective];
      const args = comms.map((comm, rank) => {
        const [input, output, stream] = [inputs[rank].pointer, outputs[rank].pointer, streams[rank].handle].map(Number);
        return [input, output, count, TYPES[inputs[0].dtype], comm, stream];
      });
      return () => {
        start();
        for (const own of args) call(...own);
        end();
      };
    },
    close() {
      for (const comm of comms) bind('ncclCommDestroy', word)(comm);
    },
  };
}
