// Lowers one rank's steps for its kernel. How a step is cut up and how it travels depend only on its length and on
// what all ranks know, so both ends of a message decide alike.
import { type Plan, Role } from '../communicator/planner.js';
import { PROTOCOLS } from '../config/selection.js';
import type { Settings, TunedCollective } from '../config/settings.js';
import { roundUp } from '../os/pages.js';
import { isReduction, Kind, nameOf, ON_DEVICE, partsOf } from '../plan/fingerprint.js';
import { Op } from '../plan/layout.js';
import { LOCAL } from '../plan/step.js';
import { Pair } from './board.js';
import { Linked, Step, Via } from './kernels/layout.js';
import type { Links } from './links.js';
import { type PlannedStep, programOf, stepsOf } from './steps.js';
import { storeFor } from './tables.js';

/** LL doubles the traffic, which pays only while so few blocks can carry the data in one message each. */
const MAX_LL_BLOCKS = 8;
/** With less to do than this, another block gains nothing. */
const BLOCK_BYTES = 8192;

export interface CutStep extends PlannedStep {
  readonly via: Via;
  readonly blocks: number;
  readonly firstBlock: number;
  readonly chunk: number;
  readonly rounds: number;
}

export interface LinkedProgram {
  readonly address: number;
  readonly cells: number;
  /** The address of its first channel's counts. */
  readonly counts: number;
  readonly steps: readonly CutStep[];
  readonly blocks: number;
  readonly items: number;
  readonly protocol: 'LL' | 'Simple';
}

/**
 * The rank whose part of the data a step moves, in a plan with a step or two for each. Giving each part blocks of its
 * own lets short steps run side by side. Otherwise 0.
 */
function ownerOf({ signature, algorithm, variant }: Plan, { from, to, reduces }: PlannedStep, rank: number): number {
  const { kind } = partsOf(signature);
  if (algorithm !== 'DDA' || !(variant === 'TwoShot' || kind === Kind.ReduceScatter || kind === Kind.AllGather))
    return 0;
  if (reduces > 0) return rank;
  if (from[0] !== LOCAL) return from[0];
  return kind === Kind.AllGather ? rank : to[0];
}

function channelsFor({ role }: Plan, { geometry }: Links): number {
  return role === Role.Collective ? geometry.channels : geometry.messageChannels;
}

function cutSteps(plan: Plan, links: Links, settings: Settings): CutStep[] {
  const { kind, type } = partsOf(plan.signature);
  const { geometry, lends, rank, windows } = links;
  const steps = stepsOf(plan);
  const isRing = plan.algorithm === 'Ring';
  const protocols = plan.algorithm === 'Direct' ? PROTOCOLS : settings.protocols[nameOf(kind) as TunedCollective];
  const width = isRing && isReduction(kind) ? plan.code[Op.PartialWidth] : type.bytes;
  const most = channelsFor(plan, links);
  const roomy = protocols.some((protocol) => protocol !== 'Simple') ? Math.min(most, MAX_LL_BLOCKS) : -1;
  const llLimit = protocols.includes('Simple') ? roomy * geometry.llBytes : Infinity;
  const simple = lends && !isRing && !steps.some((step) => step.overwritten) ? Via.Loan : Via.Slot;

  return steps.map((step) => {
    const bytes = step.count * width;
    const via = bytes <= llLimit ? Via.LL : simple;
    const wanted = Math.ceil(bytes / (via === Via.LL ? geometry.llBytes : BLOCK_BYTES));
    const blocks = Math.min(most, Math.max(geometry.minBlocks, wanted));
    const room = via === Via.Loan ? Infinity : (via === Via.LL ? geometry.llBytes : geometry.slotBytes) / width;
    const chunk = Math.min(room, roundUp(Math.max(1, step.count / blocks), 128));
    const firstBlock = ownerOf(plan, step, rank) * Math.min(blocks, Math.floor(most / windows.length));
    return { ...step, via, blocks, firstBlock, chunk, rounds: Math.max(1, Math.ceil(step.count / blocks / chunk)) };
  });
}

function cellsOf(plan: Plan, steps: readonly CutStep[], channel: number, links: Links): number[] {
  const { geometry, windows, board, rank } = links;
  const cells: number[] = new Array(Linked.Windows);
  cells[Linked.Signature] = plan.signature | ON_DEVICE;
  cells[Linked.PartialWidth] = plan.code[Op.PartialWidth];
  cells[Linked.Rank] = rank;
  cells[Linked.Ranks] = windows.length;
  cells[Linked.Steps] = steps.length;
  cells[Linked.Apart] = Number(links.apart);
  cells[Linked.Stop] = board.stopAddress;
  cells[Linked.Report] = board.reportAddress(rank);
  if (plan.role === Role.Receive)
    cells[Linked.Withdrawn] = board.addressOf(board.pair(Pair.Withdrawn, plan.peer, rank));
  cells[Linked.Channel] = channel;
  cells[Linked.Channels] = channelsFor(plan, links);
  cells[Linked.Boxes] = geometry.boxes;
  cells[Linked.BoxBytes] = geometry.boxBytes;
  cells[Linked.Slots] = geometry.slots;
  cells[Linked.SlotBytes] = geometry.slotBytes;
  cells.push(...windows);

  const first = cells.length;
  cells.length += steps.length * Step.Size;
  for (const [index, step] of steps.entries()) {
    const at = first + index * Step.Size;
    const peers = step.to.filter((target) => target !== LOCAL);
    cells[at + Step.Count] = step.count;
    cells[at + Step.Chunk] = step.chunk;
    cells[at + Step.Blocks] = step.blocks;
    cells[at + Step.FirstBlock] = step.firstBlock;
    cells[at + Step.Via] = step.via;
    cells[at + Step.Input] = step.input;
    cells[at + Step.Output] = step.output;
    cells[at + Step.AnswerAt] = step.answerAt;
    cells[at + Step.Reduces] = step.reduces;
    cells[at + Step.FromPartial] = step.fromPartial;
    cells[at + Step.ToPartial] = Number(step.toPartial);
    cells[at + Step.Sources] = step.from.length;
    cells[at + Step.Peers] = peers.length;
    cells[at + Step.Keeps] = step.to.length - peers.length;
    cells[at + Step.Operands] = cells.length;
    cells.push(...step.from, ...peers);
  }
  return cells;
}

const programs = new WeakMap<Plan, LinkedProgram>();

export function linkedProgram(plan: Plan, links: Links, settings: Settings): LinkedProgram {
  const known = programs.get(plan);
  if (known) return known;
  const steps = cutSteps(plan, links, settings);
  const channel = plan.role === Role.Collective ? 0 : links.geometry.channels;
  const cells = cellsOf(plan, steps, channel, links);
  const program: LinkedProgram = {
    address: storeFor(plan, links.gpu, programOf(plan, cells)),
    cells: cells.length,
    counts: links.windows[links.rank] + links.geometry.links(channel),
    steps,
    blocks: Math.min(channelsFor(plan, links), Math.max(...steps.map(({ firstBlock, blocks }) => firstBlock + blocks))),
    items: steps.length * Math.max(...steps.map(({ rounds }) => rounds)),
    protocol: steps.every(({ via }) => via === Via.LL) ? 'LL' : 'Simple',
  };
  programs.set(plan, program);
  return program;
}
