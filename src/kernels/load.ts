import { readFileSync } from 'node:fs';

/** The kernels, bound to one memory. Addresses are unsigned byte offsets into it, of any alignment. */
export interface Kernels {
  /**
   * For each of `count` elements, folds the sources from left to right and stores the result to every target.
   * With no sources the result is the operator's identity. A target may be the same address as a source of its format.
   *
   * @param kernel The `kernelId` of a type and an operator that it supports.
   * @param table The address of `sources` 32-bit addresses, followed by `targets` more.
   * @param partialSources How many of the first sources hold accumulators instead of elements.
   * @param partialTargets How many of the first targets receive accumulators instead of finished elements.
   * @param divisor What `avg` divides by, from 1 to 65,536.
   */
  reduce(
    kernel: number,
    table: number,
    sources: number,
    targets: number,
    count: number,
    partialSources: number,
    partialTargets: number,
    divisor: number,
  ): void;

  /**
   * Multiplies `count` elements by `factor`. `target` may equal `source`. Floats multiply in float64 and round to their
   * type, narrow ones by way of float32. Integers wrap, and their `factor` must be a safe integer.
   */
  scale(typeId: number, target: number, source: number, count: number, factor: number): void;
}

/** Where the build leaves the module. */
export const MODULE_URL = new URL('./kernels.wasm', import.meta.url);

let compiled: WebAssembly.Module | undefined;

/** Binds the kernels to a shared memory of any size. They touch only the addresses that they are given. */
export function loadKernels(memory: WebAssembly.Memory): Kernels {
  compiled ??= new WebAssembly.Module(readFileSync(MODULE_URL));
  return new WebAssembly.Instance(compiled, { env: { memory } }).exports as unknown as Kernels;
}
