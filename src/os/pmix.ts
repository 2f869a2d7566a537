// The few calls of libpmix that carry one string from rank 0 to every rank.
import { readFileSync } from 'node:fs';
import koffi from 'koffi';
import { CollectiveError } from '../errors/collective-error.js';

const PMIX_BOOL = 1;
const PMIX_STRING = 3;
const PMIX_GLOBAL = 3;
const PMIX_OPERATION_SUCCEEDED = -157;
const KEY = 'tsccl.id';

// On 64-bit Linux. A pmix_proc_t is a namespace and a rank; a pmix_value_t, a type and its data; a pmix_info_t, a key,
// flags and a value.
const PROC_RANK = 256;
const VALUE_DATA = 8;
const VALUE_BYTES = 32;
const INFO_VALUE = 520;

/** The copies of libpmix that this process's ancestors have loaded. The launcher's own suits its server best. */
function librariesOfAncestors(): string[] {
  const read = (pid: string, name: string) => readFileSync(`/proc/${pid}/${name}`, 'utf8');
  const paths: string[] = [];
  try {
    for (let pid = String(process.ppid); pid !== '0'; pid = /^PPid:\s*(\d+)/m.exec(read(pid, 'status'))?.[1] ?? '0') {
      paths.push(...(/\/.*\/libpmix\.so[.\d]*$/m.exec(read(pid, 'maps')) ?? []));
    }
  } catch {
    // The rest are another user's.
  }
  return paths;
}

/** Never unloaded, since it starts a thread. */
let library: ReturnType<typeof koffi.load> | undefined;

function load(): NonNullable<typeof library> {
  const problems: string[] = [];
  for (const path of [...librariesOfAncestors(), 'libpmix.so.2']) {
    try {
      library ??= koffi.load(path);
      return library;
    } catch (error) {
      problems.push((error as Error).message);
    }
  }
  throw new CollectiveError(
    'SystemError',
    `The launcher uses PMIx, but libpmix cannot be loaded (${problems.join('; ')}). ` +
      'Add its directory to LD_LIBRARY_PATH, or under Slurm use `srun --mpi=pmi2`',
  );
}

/** Gives every rank the text that rank 0 passes, and then ends the use of PMIx. The wait blocks no thread. */
export async function broadcastByPmix(text: string | undefined): Promise<string> {
  const pmix = load();
  const check = (name: string, status: number) => {
    if (status === 0) return;
    const reason = pmix.func('const char *PMIx_Error_string(int)')(status);
    throw new CollectiveError('SystemError', `${name} failed: ${reason}. Check that the launcher is still running`);
  };
  const call = (name: string, parameters: string, ...args: unknown[]) =>
    check(name, pmix.func(`int ${name}(${parameters})`)(...args));

  const proc = Buffer.alloc(PROC_RANK + 4);
  call('PMIx_Init', 'void *, void *, size_t', proc, null, 0);
  try {
    if (text !== undefined) {
      const string = koffi.struct({ type: 'uint16_t', data: 'const char *', rest: koffi.array('uint64_t', 2) });
      const put = pmix.func('PMIx_Put', 'int', ['uint8_t', 'const char *', koffi.pointer(string)]);
      check('PMIx_Put', put(PMIX_GLOBAL, KEY, { type: PMIX_STRING, data: text, rest: [0, 0] }));
      call('PMIx_Commit', '');
    }
    check('PMIx_Fence', await fence(pmix));
    if (text !== undefined) return text;

    proc.writeUInt32LE(0, PROC_RANK);
    const value = [null];
    call('PMIx_Get', 'void *, const char *, void *, size_t, _Out_ void **', proc, KEY, null, 0, value);
    return koffi.decode(value[0], 'uint16_t') === PMIX_STRING ? koffi.decode(value[0], VALUE_DATA, 'const char *') : '';
  } finally {
    // mpirun counts it as a failure if a process ends without this.
    pmix.func('int PMIx_Finalize(void *, size_t)')(null, 0);
  }
}

/** Waits for every rank, and brings what they have put to each node. Gives the status. */
async function fence(pmix: NonNullable<typeof library>): Promise<number> {
  const info = Buffer.alloc(INFO_VALUE + VALUE_BYTES);
  info.write('pmix.collect');
  info.writeUInt16LE(PMIX_BOOL, INFO_VALUE);
  info[INFO_VALUE + VALUE_DATA] = 1;
  const done = koffi.pointer(koffi.proto('void', ['int', 'void *']));
  const start = pmix.func('PMIx_Fence_nb', 'int', ['void *', 'size_t', 'void *', 'size_t', done, 'void *']);
  const status = await new Promise<number>((resolve) => {
    // libpmix's thread waits until the callback has returned, and the next call needs that thread.
    const callback = koffi.register((status: number) => setImmediate(resolve, status), done);
    const started = start(null, 0, info, 1, callback, null);
    if (started !== 0) resolve(started === PMIX_OPERATION_SUCCEEDED ? 0 : started);
  });
  // This use also keeps it from being collected while libpmix may read it.
  info.fill(0);
  return status;
}
