// What a communicator logs, in NCCL's words.
import { commIdOf } from '../health/nameplate.js';
import { type DType, OPERATORS, type ReduceOp } from '../kernels/table.js';
import { Subsystem } from '../log/logger.js';
import { base } from '../memory/window.js';
import { partsOf, titleOf } from '../plan/fingerprint.js';
import type { Call } from './call.js';
import type { Context } from './context.js';
import { type Plan, Role } from './planner.js';
import type { Span } from './span.js';
import type { Topology } from './types.js';

/** NCCL's numbers, in order, and then ours. */
const NCCL_TYPES: readonly DType[] = [
  'int8',
  'uint8',
  'int32',
  'uint32',
  'int64',
  'uint64',
  'float16',
  'float32',
  'float64',
  'bfloat16',
  'float8e4m3',
  'float8e5m2',
  'int16',
  'uint16',
];
const NCCL_OPERATORS: readonly ReduceOp[] = ['sum', 'prod', 'max', 'min', 'avg', 'and', 'or', 'xor'];

function pointer(span: Span | undefined): string {
  return span?.length ? `0x${(base + span.address).toString(16)}` : '(nil)';
}

const streamNumbers = new WeakMap<object, number>();
let streams = 0;

function streamPointer(stream: object | undefined): string {
  if (!stream) return '(nil)';
  if (!streamNumbers.has(stream)) streamNumbers.set(stream, ++streams);
  return `0x${streamNumbers.get(stream)?.toString(16)}`;
}

export function callName({ role, signature }: Plan): string {
  return role === Role.Collective ? titleOf(partsOf(signature).kind) : role === Role.Send ? 'Send' : 'Recv';
}

/** NCCL's line for each call and for how it will run, and the profiler's lines that are due. */
export function logCall(context: Context, call: Call, protocol = call.plan.protocol): void {
  context.profiler?.update();
  const { log } = context.settings;
  if (!log.enabled(Subsystem.COLL | Subsystem.TUNING)) return;
  const { role, peer, signature, count, bytes, algorithm, variant, estimate } = call.plan;
  const { type, opId, root } = partsOf(signature);
  const name = callName(call.plan);
  log.info(
    Subsystem.COLL,
    `${name}: opCount ${context.turn.toString(16)} sendbuff ${pointer(call.inputs[0])} recvbuff ${pointer(call.outputs[0])} ` +
      `count ${count} datatype ${NCCL_TYPES.indexOf(type.name)} op ${NCCL_OPERATORS.indexOf(OPERATORS[opId])} ` +
      `root ${role === Role.Collective ? root : peer} comm ${context.handle} [nranks=${context.size}] ` +
      `stream ${streamPointer(call.options.stream)}`,
  );
  if (role !== Role.Collective) return;
  const choice = `Algo ${algorithm} proto ${protocol} variant ${variant} time ${estimate.toFixed(1)} us`;
  log.info(Subsystem.TUNING, `${name}: ${bytes} Bytes -> ${choice}`);
}

export function logInit(
  { settings, handle, hash, rank, size }: Context,
  origin: string,
  stage: 'START' | 'COMPLETE',
): void {
  const { log, config } = settings;
  if (rank === 0 && stage === 'START') log.version();
  const name = config.name === undefined ? '' : ` commName ${config.name}`;
  const comm = `comm ${handle} rank ${rank} nranks ${size} cudaDev 0 busId 0 commId ${commIdOf(hash)}`;
  log.info(Subsystem.INIT, `${origin} ${comm}${name} - Init ${stage}`);
}

export function logTopology({ settings, planner, rank }: Context, { rings, trees, path }: Topology): void {
  const { log } = settings;
  if (!log.enabled(Subsystem.INIT | Subsystem.GRAPH)) return;
  const branches = trees.map(({ parent, children }, tree) => {
    const padded = [...children, -1, -1, -1].slice(0, Math.max(3, children.length));
    return `[${tree}] ${padded.join('/')}->${rank}->${parent ?? -1}`;
  });
  if (trees.length > 0) log.info(Subsystem.INIT, `Trees ${branches.join(' ')}`);
  if (planner.tuner.allowsPat && settings.patLazyInit && settings.runtimeConnect) {
    log.info(Subsystem.INIT, 'PAT lazy init enabled: its peers connect at the first collective that uses it');
  }
  if (rank !== 0) return;
  const pad = (channel: number) => String(channel).padStart(2, '0');
  for (const [channel, ring] of rings.entries()) {
    log.info(Subsystem.INIT, `Channel ${pad(channel)}/${pad(rings.length)} : ${ring.join(' ')}`);
  }
  log.info(
    Subsystem.GRAPH,
    `nChannels ${rings.length}, bw ${path.bandwidth}, latency ${path.latency}, type ${path.type}`,
  );
}
