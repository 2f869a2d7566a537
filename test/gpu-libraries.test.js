// Binds the vendors' real libraries and compiles the kernels with them. None of it needs a GPU.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, describe, test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const libraries = process.env.TSCCL_TEST_GPU_LIBRARIES;
const skip = !libraries && 'needs the libraries that .ci/install-gpu installs';
const MACHINES = { CUDA: 190, HIP: 224 };

const scratch = mkdtempSync(join(tmpdir(), 'tsccl-gpu-'));
after(() => rmSync(scratch, { recursive: true }));

async function probe(args, { cache = args.join('-'), path = libraries } = {}) {
  const env = { ...process.env, LD_LIBRARY_PATH: path, XDG_CACHE_HOME: join(scratch, cache), CUDA_HOME: scratch };
  const script = fileURLToPath(new URL('fixtures/gpu/libraries.js', import.meta.url));
  return JSON.parse((await promisify(execFile)(process.execPath, [script, ...args], { env })).stdout);
}

async function assertCompiles(vendor, architecture, options) {
  assert.deepEqual(await probe([vendor, architecture], options), {
    format: 'ELF',
    machine: MACHINES[vendor],
    missing: [],
  });
}

describe("the vendors' libraries", { skip, concurrency: 2 }, () => {
  test('the kernels compile for sm_90, and are kept for this user alone', async () => {
    await assertCompiles('CUDA', 'sm_90');
    const folder = join(scratch, 'CUDA-sm_90', 'tsccl');
    const [file, ...others] = readdirSync(folder).map((name) => join(folder, name));
    assert.deepEqual([others, statSync(folder).mode & 0o777, statSync(file).mode & 0o777], [[], 0o700, 0o600]);

    // A compiler that cannot be loaded shows when the cache is used, and when it is not.
    const path = mkdtempSync(join(scratch, 'nothing-'));
    await assertCompiles('CUDA', 'sm_90', { path });
    writeFileSync(file, readFileSync(file).subarray(0, -1));
    const recompiled = await probe(['CUDA', 'sm_90'], { path }).catch((error) => error);
    if (recompiled instanceof Error)
      assert.match(recompiled.stderr, /NVRTC .* cannot be loaded\. Install it.*code: 'DeviceError'/s);
    else assert.equal(recompiled.format, 'ELF', 'this machine has NVRTC of its own');
  });

  test('the kernels compile for sm_80', () => assertCompiles('CUDA', 'sm_80'));

  test('the kernels compile for gfx942, and for gfx950 from HIP 7', async () => {
    await assertCompiles('HIP', 'gfx942');
    const files = libraries.split(':').flatMap((folder) => readdirSync(folder));
    if (!files.includes('libhiprtc.so.6')) await assertCompiles('HIP', 'gfx950');
  });

  test('every function binds, for both vendors', async () => {
    const [cuda, hip] = await Promise.all([probe(['CUDA']), probe(['HIP'])]);
    assert.ok(cuda.includes('launch'));
    assert.deepEqual(hip, cuda);
  });
});
