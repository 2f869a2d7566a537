import type { Gpu } from './gpu.js';

const collected = new FinalizationRegistry<{ gpu: Gpu; address: number }>(({ gpu, address }) => gpu.free(address));

/** Puts a table in device memory for as long as `owner` lives. An operation keeps its plan alive until it ends. */
export function storeFor(owner: object, gpu: Gpu, table: BigInt64Array | Float64Array): number {
  const address = gpu.store(table);
  collected.register(owner, { gpu, address });
  return address;
}
