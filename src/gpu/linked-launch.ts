// Launches kernels that run ranks' steps over their links.
import { Role } from '../communicator/planner.js';
import type { DeviceOperation } from './device-operation.js';
import { Launch, Limit, Task } from './kernels/layout.js';
import { type CutStep, type LinkedProgram, linkedProgram } from './linked-program.js';
import type { Links } from './links.js';
import { storeFor } from './tables.js';
import { cells, type Timeline } from './timeline.js';

export function programFor({ call, links, context }: DeviceOperation): LinkedProgram {
  return linkedProgram(call.plan, links as Links, context.settings);
}

function writeTask(table: Float64Array, at: number, operation: DeviceOperation, program: LinkedProgram): void {
  operation.bind(table, at);
  table[at + Task.Program] = program.address;
  table[at + Task.Cells] = program.cells;
  table[at + Task.Links] = program.counts;
  table[at + Task.Turn] = operation.turn;
  table[at + Task.Shape] = operation.call.shape;
  table[at + Task.Ordinal] = operation.ordinal;
  table[at + Task.Timeout] = operation.timeout;
  table[at + Task.First] = 0;
  table[at + Task.End] = program.items;
}

/** One kernel with a row of blocks for each operation. They wait for their peers by spinning. */
export function launchLinked(timeline: Timeline, operations: readonly DeviceOperation[]): void {
  const length = Launch.Size + operations.length * Task.Size;
  const table = length <= Limit.Cells ? cells : new Float64Array(length);
  let columns = 1;
  for (let row = 0; row < operations.length; row++) {
    const program = programFor(operations[row]);
    writeTask(table, Launch.Size + row * Task.Size, operations[row], program);
    columns = Math.max(columns, program.blocks);
  }
  cells[Launch.Tasks] = table === cells ? 0 : storeFor(operations[0], timeline.gpu, table);
  timeline.launch(columns, operations.length);
  if (operations[0].context.watched)
    operations[0].log(`linked launch, blocks ${columns * operations.length}, operations ${operations.length}`);
}

/** A run of items that can be launched once all the messages that it receives are there. */
interface Segment {
  readonly first: number;
  end: number;
  /** How many messages, by peer. */
  readonly receives: Map<number, number>;
  readonly sends: Map<number, number>;
}

/** A segment never receives after it has sent, since what comes may be the answer. Two fit in a link at once. */
export function* segmentsOf(steps: readonly CutStep[], items: number): Generator<Segment> {
  const starting = (first: number): Segment => ({ first, end: items, receives: new Map(), sends: new Map() });
  const fills = (peers: number[], counts: Map<number, number>) =>
    peers.some((peer) => counts.get(peer) === Limit.Depth / 2);
  let segment = starting(0);
  for (let item = 0; item < items; item++) {
    const step = steps[item % steps.length];
    if (item >= step.rounds * steps.length) continue;
    const [from, to] = [step.from, step.to].map((operands) => operands.filter((peer) => peer >= 0));
    if ((from.length > 0 && segment.sends.size > 0) || fills(from, segment.receives) || fills(to, segment.sends)) {
      yield { ...segment, end: item };
      segment = starting(item);
    }
    for (const peer of from) segment.receives.set(peer, (segment.receives.get(peer) ?? 0) + 1);
    for (const peer of to) segment.sends.set(peer, (segment.sends.get(peer) ?? 0) + 1);
  }
  yield segment;
}

/**
 * Processes take turns on a device, so a kernel that spun would use up its whole turn. Here the stream waits instead,
 * and each kernel finds its messages already there. It yields after every launch.
 */
export function* launchGated(timeline: Timeline, operation: DeviceOperation): Generator<void> {
  const program = programFor(operation);
  const { gates } = operation.links as Links;
  const kind = operation.call.plan.role === Role.Collective ? gates.collectives : gates.messages;
  if (operation.context.watched) operation.log(`gated launches, blocks ${program.blocks}`);
  for (const { first, end, receives, sends } of segmentsOf(program.steps, program.items)) {
    timeline.makeRoom();
    if (operation.context.failure) return;
    for (const [peer, count] of receives) kind.received[peer].awaitMore(timeline, count, 0);
    for (const [peer, count] of sends) kind.sent[peer].awaitMore(timeline, count, Limit.Depth);
    writeTask(cells, Launch.Size, operation, program);
    cells[Launch.Tasks] = 0;
    cells[Launch.Size + Task.First] = first;
    cells[Launch.Size + Task.End] = end;
    timeline.launch(program.blocks, 1, 2 * (sends.size + receives.size));
    for (const peer of sends.keys()) kind.sent[peer].announce(timeline);
    for (const peer of receives.keys()) kind.received[peer].announce(timeline);
    yield;
  }
}
