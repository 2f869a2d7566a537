// Compiles the executor to WebAssembly.
import { readFile, writeFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import asc from 'assemblyscript/asc';
import binaryen from 'binaryen';

const OUTPUT = new URL('../executor.wasm', import.meta.url);
const SOURCES = fileURLToPath(new URL('../../../src', import.meta.url));
const FLAGS =
  '--runtime stub --importMemory --noExportMemory --sharedMemory --maximumMemory 65536 --enable threads,simd --debug';

let compiled: Uint8Array = new Uint8Array();
const { error } = await asc.main(['engine/core/index.ts', '--outFile', 'executor.wasm', ...FLAGS.split(' ')], {
  stderr: process.stderr,
  // Imports name the JavaScript that TypeScript would emit.
  readFile: (name) => readFile(`${SOURCES}/${name.replace('.js.ts', '.ts')}`, 'utf8').catch(() => null),
  writeFile(_, contents) {
    compiled = contents as Uint8Array;
  },
});
if (error) throw error;

// The source is many small functions, and V8 inlines none of them.
const module = binaryen.readBinary(compiled);
module.setFeatures(
  binaryen.Features.SIMD128 |
    binaryen.Features.Atomics |
    binaryen.Features.NontrappingFPToInt |
    binaryen.Features.SignExt |
    binaryen.Features.MutableGlobals,
);
binaryen.setOptimizeLevel(3);
binaryen.setShrinkLevel(0);
binaryen.setAlwaysInlineMaxSize(200);
binaryen.setLowMemoryUnused(true);
binaryen.setDebugInfo(true);
module.optimize();
module.optimize();
if (module.emitText().includes('(data '))
  throw new Error('The executor must keep nothing in memory: it shares the window');
await writeFile(OUTPUT, module.emitBinary());
