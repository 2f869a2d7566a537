// A list of arrays is packed into scratch memory, where it is one array.
import type { Span } from '../communicator/span.js';
import { partsOf } from '../plan/fingerprint.js';
import type { DeviceOperation } from './device-operation.js';
import { pointerOf } from './spans.js';
import type { Timeline } from './timeline.js';

export function reserveScratch(operation: DeviceOperation): void {
  const { count, signature } = operation.call.plan;
  if (count > 0) operation.scratch = operation.timeline.gpu.allocate(count * partsOf(signature).type.bytes);
  operation.input = operation.output = operation.scratch;
}

function copyAll(timeline: Timeline, scratch: number, spans: readonly Span[], inward: boolean): void {
  let at = scratch;
  for (const span of spans) {
    const bytes = span.end - span.address;
    const [target, source] = inward ? [at, pointerOf(span)] : [pointerOf(span), at];
    if (bytes > 0) timeline.gpu.driver.copy(target, source, bytes, timeline.handle);
    at += bytes;
  }
}

export function pack(timeline: Timeline, { scratch, call }: DeviceOperation): void {
  copyAll(timeline, scratch, call.inputs, true);
}

export function unpack(timeline: Timeline, { scratch, call }: DeviceOperation): void {
  copyAll(timeline, scratch, call.outputs, false);
}
