// Launches one kernel for all the ranks of a collective.
import type { Plan } from '../communicator/planner.js';
import { roundUp } from '../os/pages.js';
import { Kind, partsOf } from '../plan/fingerprint.js';
import { type BulkWork, bulkWorkOf, launchBulk } from './bulk-launch.js';
import type { DeviceOperation } from './device-operation.js';
import { fusedProgram } from './fusion.js';
import { Buffers, Fused, Launch, Limit } from './kernels/layout.js';
import type { Links } from './links.js';
import { storeFor } from './tables.js';
import { cells, type Timeline } from './timeline.js';

/** A thread gets one 16-byte access until the device is full. It is filled again for each so much traffic a block. */
const BLOCK_TRAFFIC = 256 * 1024;
const MAX_WAVES = 4;
const BLOCKS_TO_A_MULTIPROCESSOR = 2;

interface Fusion {
  readonly plans: readonly Plan[];
  readonly program: number;
  readonly moves: number;
  readonly stride: number;
  readonly part: number;
  readonly columns: number;
  readonly rows: number;
  readonly bulk: BulkWork | undefined;
}

/** By the plan of rank 0. */
const fusions = new WeakMap<Plan, Fusion>();

function makeFusion(plans: readonly Plan[], { gpu, geometry }: Links): Fusion | undefined {
  const program = fusedProgram(plans);
  if (!program) return undefined;
  const { table, moves, stride, count, traffic } = program;
  const { kind, type } = partsOf(plans[0].signature);
  const [least, most] = [geometry.minBlocks, geometry.maxBlocks].map((blocks) => blocks * plans.length);
  // In place, a scan's moves overwrite each other's inputs, so each block does its own part of all of them in order.
  const ordered = kind === Kind.Scan || kind === Kind.ExclusiveScan;
  const rows = ordered ? 1 : Math.min(Math.max(1, moves.length), most);
  const full = Math.floor((gpu.multiprocessors * BLOCKS_TO_A_MULTIPROCESSOR) / rows);
  const waves = Math.min(MAX_WAVES, Math.ceil((count * traffic) / full / BLOCK_TRAFFIC));
  const wanted = Math.min(Math.ceil((count * type.bytes) / 16 / Limit.Threads), full * waves);
  const columns = Math.min(Math.max(wanted || 1, Math.ceil(least / rows)), Math.floor(most / rows));
  const bulk = ordered || most < Infinity ? undefined : bulkWorkOf(plans[0], moves);
  const part = ordered ? roundUp(count / columns, Limit.Threads) : 0;
  return { plans, program: storeFor(plans[0], gpu, table), moves: moves.length, stride, part, columns, rows, bulk };
}

/** The fusion of operations that are in rank order, if they are one DDA collective on every rank. */
export function fusionOf(operations: readonly DeviceOperation[]): Fusion | undefined {
  const { call, turn, rank, links } = operations[0];
  if (!links || turn === 0 || operations.length !== rank.context.size || call.plan.algorithm === 'Ring')
    return undefined;
  let known = fusions.get(call.plan);
  for (let index = 0; index < operations.length; index++) {
    const other = operations[index];
    if (other.rank !== rank.siblings[index] || !other.links || other.turn !== turn) return undefined;
    if (other.call.plan.signature !== call.plan.signature || other.call.shape !== call.shape) return undefined;
    if (known?.plans[index] !== other.call.plan) known = undefined;
  }
  if (known) return known;
  const made = makeFusion(
    operations.map((operation) => operation.call.plan),
    links,
  );
  if (made) fusions.set(call.plan, made);
  return made;
}

export function launchFused(timeline: Timeline, fusion: Fusion, operations: readonly DeviceOperation[]): void {
  const [first] = operations;
  const log = (blocks: number) => first.log(`fused launch, blocks ${blocks}, ranks ${operations.length}`);
  if (fusion.bulk && launchBulk(timeline, fusion.bulk, operations)) return log(fusion.bulk.columns * fusion.moves);
  cells[Launch.Tasks] = -1;
  cells[Fused.Program] = fusion.program;
  cells[Fused.Moves] = fusion.moves;
  cells[Fused.Stride] = fusion.stride;
  cells[Fused.Part] = fusion.part;
  cells[Fused.Ranks] = operations.length;
  for (let rank = 0; rank < operations.length; rank++) operations[rank].bind(cells, Fused.Size + rank * Buffers.Size);
  timeline.launch(fusion.columns, fusion.rows);
  if (first.context.watched) log(fusion.columns * fusion.rows);
}
