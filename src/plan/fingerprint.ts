// A call's fingerprint is its turn, its signature (what it does) and its shape (how much). It rides on every message.
import { type ElementType, OPERATORS, TYPES } from '../kernels/table.js';

export const enum Kind {
  AllReduce,
  Reduce,
  Scan,
  ExclusiveScan,
  ReduceScatter,
  Broadcast,
  AllGather,
  Gather,
  Scatter,
  AllToAll,
  Barrier,
  BroadcastValue,
  AllGatherValue,
  GatherValue,
  Split,
  /** A collective that was refused: it does nothing but use up its turn. */
  Refused,
  Message,
  ValueMessage,
}

const NAMES = [
  'allReduce',
  'reduce',
  'scan',
  'exclusive scan',
  'reduceScatter',
  'broadcast',
  'allGather',
  'gather',
  'scatter',
  'allToAll',
  'barrier',
  'broadcastValue',
  'allGatherValue',
  'gatherValue',
  'split',
  'a call that was refused',
  'an array',
  'a value',
];

const ROOTED = [Kind.Reduce, Kind.Broadcast, Kind.Gather, Kind.Scatter, Kind.BroadcastValue, Kind.GatherValue];

/** The shape of a call whose lengths only the two ends of each message know. */
export const PAIRWISE = -1;

/** In a signature: the call's data is on devices, and travels between them. */
export const ON_DEVICE = 1 << 30;

export function signatureOf(kind: Kind, type: ElementType, opId: number, root: number): number {
  return kind | (type.id << 5) | (opId << 9) | (root << 12);
}

export function partsOf(signature: number): { kind: Kind; type: ElementType; opId: number; root: number } {
  return {
    kind: signature & 31,
    type: TYPES[(signature >> 5) & 15],
    opId: (signature >> 9) & 7,
    root: (signature & ~ON_DEVICE) >> 12,
  };
}

export function nameOf(kind: Kind): string {
  return NAMES[kind];
}

/** "AllReduce", as NCCL's logs spell it. */
export function titleOf(kind: Kind): string {
  return NAMES[kind].replace(/(?:^| )(.)/g, (_, letter: string) => letter.toUpperCase());
}

export function isRefused(signature: number): boolean {
  return (signature & 31) === Kind.Refused;
}

export function isReduction(kind: Kind): boolean {
  return kind <= Kind.ReduceScatter;
}

/** The shape of a call that divides its data into these lengths. Like `PAIRWISE`, it is negative: no plain count is. */
export function shapeOfLengths(lengths: readonly number[]): number {
  let hash = 0;
  for (const length of lengths) hash = Math.imul(hash ^ (hash >>> 15) ^ length, 0x9e3779b1) + 1;
  return (hash | 0x80000000) & ~1;
}

/** A call as the messages show it: "allReduce(1000 × float32, sum)". */
export function describeCall(signature: number, shape: number, count: number): string {
  const { kind, type, opId, root } = partsOf(signature);
  const details = [];
  if (kind < Kind.Barrier || kind === Kind.Message) details.push(`${count} × ${type.name}`);
  if (shape < PAIRWISE) details.push(`in uneven parts #${(shape >>> 0).toString(16)}`);
  if (isReduction(kind)) details.push(OPERATORS[opId]);
  if (ROOTED.includes(kind)) details.push(`root ${root}`);
  if (signature & ON_DEVICE) details.push('on a device');
  if (kind === Kind.Message) return details[0];
  return kind >= Kind.Refused ? NAMES[kind] : `${NAMES[kind]}(${details.join(', ')})`;
}
