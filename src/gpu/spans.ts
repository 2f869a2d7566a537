// Memory that is no typed array, described as the checks of arguments and the engine expect.
import { Span } from '../communicator/span.js';
import type { ElementType } from '../kernels/table.js';
import { base } from '../memory/window.js';

/** @param allocate Makes another array of the same kind, for a result. */
export function spanAt(
  pointer: number,
  length: number,
  type: ElementType,
  array: unknown,
  allocate?: (length: number) => unknown,
): Span {
  const address = pointer - base;
  return Object.assign(Object.create(Span.prototype), {
    array,
    length,
    storage: type,
    type,
    address,
    end: address + length * type.bytes,
    allocation: undefined,
    another: (contents: number | ArrayBuffer) =>
      allocate?.(typeof contents === 'number' ? contents : contents.byteLength / type.bytes),
  });
}

export function pointerOf(span: Span | undefined): number {
  return span === undefined ? 0 : span.address + base;
}
