// Launches a long fused collective with one of the bulk kernels, where its moves allow that.
import type { Plan } from '../communicator/planner.js';
import { OPERATORS } from '../kernels/table.js';
import { roundUp } from '../os/pages.js';
import { partsOf } from '../plan/fingerprint.js';
import type { DeviceOperation } from './device-operation.js';
import type { FusedMove } from './fusion.js';
import { BULK_TYPES } from './kernels/bulk.js';
import { Bulk, Limit, Spread } from './kernels/layout.js';
import { ParameterBlock, type Timeline } from './timeline.js';

/** With less traffic than this, the separate command that reports the end costs more than these kernels gain. */
const MIN_TRAFFIC = 128 * 2 ** 20;
const MIN_SPREAD_TARGETS = 6;

const parameters = new ParameterBlock(Limit.BulkCells);
const addresses = new BigUint64Array(parameters.buffer);

export interface BulkWork {
  readonly kernel: string;
  readonly moves: readonly FusedMove[];
  readonly width: number;
  readonly divisor: number;
  readonly columns: number;
  readonly threads: number;
}

/** For moves that are alike, independent, and whole vectors. */
export function bulkWorkOf({ signature }: Plan, moves: readonly FusedMove[]): BulkWork | undefined {
  const { type, opId } = partsOf(signature);
  if (moves.length === 0) return undefined;
  const [{ sources, targets, reduces }] = moves;
  const operands = sources.length + targets.length;
  const bytes = moves.map(({ count }) => count * type.bytes);
  const alike = moves.every((move) => move.sources.length === sources.length && move.targets.length === targets.length);
  const summed =
    BULK_TYPES.includes(type.name) && ['sum', 'avg'].includes(OPERATORS[opId]) && sources.length === reduces;
  const fits = Bulk.Size + moves.length * (1 + operands) <= Limit.BulkCells && bytes.every((each) => each % 16 === 0);
  const traffic = operands * bytes.reduce((total, each) => total + each);
  if (!alike || !(summed || reduces === 0) || !fits || traffic < MIN_TRAFFIC) return undefined;
  const vectors = Math.max(...bytes) / 16;
  const work = { moves, width: type.bytes, divisor: OPERATORS[opId] === 'avg' ? reduces : 0 };
  if (reduces === 0 && targets.length >= MIN_SPREAD_TARGETS) {
    const columns = targets.length * roundUp(vectors / Spread.Vectors, Spread.Blocks);
    return { ...work, kernel: 'bulk_spread', columns, threads: Spread.Vectors / 2 };
  }
  const kernel = `bulk_${reduces === 0 ? 'copy' : type.name}`;
  return { ...work, kernel, columns: Math.ceil(vectors / Limit.BulkThreads), threads: Limit.BulkThreads };
}

/** Does nothing and returns false if this call's arrays are misaligned or scaled. */
export function launchBulk(timeline: Timeline, work: BulkWork, operations: readonly DeviceOperation[]): boolean {
  const { moves, width } = work;
  const cells: number[] = [];
  cells[Bulk.Sources] = moves[0].sources.length;
  cells[Bulk.Targets] = moves[0].targets.length;
  cells[Bulk.Divisor] = work.divisor;
  for (const { count, sources, targets } of moves) {
    const operands = [
      ...sources.map(([rank, offset]) => operations[rank].input + offset * width),
      ...targets.map(([rank, offset]) => operations[rank].output + offset * width),
    ];
    if (operands.some((address) => address % 16 !== 0)) return false;
    cells.push((count * width) / 16, ...operands);
  }
  if (operations.some(({ call }) => !Number.isNaN(call.scale))) return false;
  addresses.set(cells.map(BigInt));
  timeline.launchOther(work.kernel, work.columns, moves.length, work.threads, parameters);
  timeline.mark();
  return true;
}
