// Checks a call on device arrays, with the host's own checks, and chooses how it travels.
import type { Call } from '../communicator/call.js';
import type { Prepare } from '../communicator/dispatch.js';
import { logCall } from '../communicator/log-lines.js';
import { locator, type Span } from '../communicator/span.js';
import { CollectiveError } from '../errors/collective-error.js';
import { PAIRWISE } from '../plan/fingerprint.js';
import { DeviceArray } from './device-array.js';
import { DeviceOperation } from './device-operation.js';
import type { DeviceRank } from './device-rank.js';
import { DeviceStream, streamOn } from './device-stream.js';
import type { Gpu } from './gpu.js';
import { programFor } from './linked-launch.js';
import type { Links } from './links.js';
import { reserveScratch } from './lists.js';
import { Transit } from './staging.js';

export function isOnDevice(data: unknown, options: unknown): boolean {
  if (data instanceof DeviceArray || (Array.isArray(data) && data[0] instanceof DeviceArray)) return true;
  const { out, stream } = (options ?? {}) as { out?: unknown; stream?: unknown };
  return stream instanceof DeviceStream || (out !== undefined && isOnDevice(out, undefined));
}

let current: Gpu;

function locate(value: unknown, name: string): Span {
  return DeviceArray.spanOn(current, value, name);
}

function checked(rank: DeviceRank, prepare: Prepare, data: unknown, options: unknown, peer: unknown): Call {
  current = rank.gpu;
  locator.locate = locate;
  try {
    return prepare(rank.context, data, options, peer);
  } finally {
    locator.locate = undefined;
  }
}

/** Kernels run DDA and Ring, with lengths that are known beforehand. Every rank comes to the same answer. */
function suitsKernels({ plan: { algorithm, measured, bytes }, shape, options }: Call, links: Links): boolean {
  if (measured || options.counts === 'auto' || (shape !== PAIRWISE && bytes <= links.stagedBytes)) return false;
  return algorithm === 'DDA' || algorithm === 'Direct' || algorithm === 'Ring';
}

export function prepareOperation(
  rank: DeviceRank,
  prepare: Prepare,
  data: unknown,
  options: unknown,
  peer: unknown,
): DeviceOperation {
  const call = checked(rank, prepare, data, options, peer);
  const span = call.input ?? call.output;
  if (span ? !(span.array instanceof DeviceArray) : call.plan.measured || (!call.list && call.plan.count > 0)) {
    throw new CollectiveError(
      'InvalidArgument',
      "Numbers and values take neither DeviceArrays nor a device's `stream`",
    );
  }
  const operation = new DeviceOperation(rank, call, streamOn(rank.gpu, call.options.stream));
  if (call.list) reserveScratch(operation);
  if (rank.links && suitsKernels(call, rank.links)) operation.links = rank.links;
  else operation.transit = new Transit(operation);
  if (rank.context.watched) {
    const known = operation.links && call.finish === undefined;
    logCall(rank.context, call, known ? programFor(operation).protocol : undefined);
    if (operation.transit) operation.log('staged through host memory');
  }
  return operation;
}
