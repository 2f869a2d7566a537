// Sends and receives of arrays, and everything that carries values.
import { deserialize, serialize } from 'node:v8';
import { CollectiveError } from '../errors/collective-error.js';
import { TYPE_NAMED } from '../kernels/table.js';
import { Kind, PAIRWISE, signatureOf } from '../plan/fingerprint.js';
import { ANY } from '../plan/step.js';
import { checkOptions, checkRank, type Options, rootOf, Takes, typeOf } from './arguments.js';
import { type Arrival, Call } from './call.js';
import type { Context } from './context.js';
import { Role } from './planner.js';
import { Span, spanOf } from './span.js';

function message(context: Context, role: Role, peer: number, span: Span, given: unknown): Call {
  const options = checkOptions(given, 0);
  const plan = context.planner.message(role, peer, signatureOf(Kind.Message, typeOf(span, options), 0, 0), span.length);
  return new Call(
    plan,
    PAIRWISE,
    options,
    role === Role.Send ? span : undefined,
    role === Role.Send ? undefined : span,
  );
}

export function send(context: Context, data: unknown, options: unknown, peer: unknown): Call {
  return message(context, Role.Send, checkRank(peer, 'peer', context.size), spanOf(data, 'data'), options);
}

export function recv(context: Context, out: unknown, options: unknown, peer: unknown): Call {
  return message(context, Role.Receive, checkRank(peer, 'peer', context.size), spanOf(out, 'out'), options);
}

export function recvAny(context: Context, out: unknown, options: unknown): Call {
  const call = message(context, Role.Receive, ANY, spanOf(out, 'out'), options);
  call.finish = ({ peer }) => peer;
  return call;
}

function pack(value: unknown): Span {
  try {
    return new Span(serialize(value), 'value');
  } catch (cause) {
    throw new CollectiveError('InvalidArgument', `\`value\` cannot be sent: ${(cause as Error).message}`, { cause });
  }
}

function unpack({ buffer, counts }: Arrival): unknown[] {
  let end = 0;
  return counts.map((count) => {
    end += count;
    // Typed arrays in a value are views of the bytes that it is read from, so each value gets bytes of its own.
    return deserialize(new Uint8Array(counts.length === 1 ? buffer : buffer.slice(end - count, end)));
  });
}

function valueSignature(kind: Kind, root: number): number {
  return signatureOf(kind, TYPE_NAMED.uint8, 0, root);
}

export function sendValue(context: Context, value: unknown, given: unknown, peer: unknown): Call {
  const options = checkOptions(given, 0);
  const to = checkRank(peer, 'peer', context.size);
  const bytes = pack(value);
  const plan = context.planner.message(Role.Send, to, valueSignature(Kind.ValueMessage, 0), bytes.length);
  return new Call(plan, PAIRWISE, options, bytes, undefined);
}

function receiveValue(context: Context, peer: number, given: unknown, finish: Call['finish']): Call {
  const options = checkOptions(given, 0);
  const plan = context.planner.message(Role.Receive, peer, valueSignature(Kind.ValueMessage, 0), 0);
  const call = new Call(plan, PAIRWISE, options, undefined, undefined);
  call.finish = finish;
  return call;
}

export function recvValue(context: Context, _value: unknown, options: unknown, peer: unknown): Call {
  return receiveValue(context, checkRank(peer, 'peer', context.size), options, (arrival) => unpack(arrival)[0]);
}

export function recvValueAny(context: Context, _value: unknown, options: unknown): Call {
  return receiveValue(context, ANY, options, (arrival) => ({ peer: arrival.peer, value: unpack(arrival)[0] }));
}

/** A rank that receives has `finish`; one that only sends gets `result`. */
function valueCollective(
  context: Context,
  kind: Kind,
  options: Options,
  bytes: Span | undefined,
  finish: Call['finish'],
  result?: unknown,
): Call {
  const signature = valueSignature(kind, rootOf(options, context.size));
  const count = bytes?.length ?? 0;
  const plan = finish ? context.planner.measured(signature, count) : context.planner.even(signature, count);
  const call = new Call(plan, PAIRWISE, options, bytes, undefined);
  call.finish = finish;
  call.result = result;
  return call;
}

export function broadcastValue(context: Context, value: unknown, given: unknown): Call {
  const options = checkOptions(given, Takes.Root);
  return context.rank === rootOf(options, context.size)
    ? valueCollective(context, Kind.BroadcastValue, options, pack(value), undefined, value)
    : valueCollective(context, Kind.BroadcastValue, options, undefined, (arrival) => unpack(arrival)[0]);
}

export function gatherValue(context: Context, value: unknown, given: unknown): Call {
  const options = checkOptions(given, Takes.Root);
  const isRoot = context.rank === rootOf(options, context.size);
  return valueCollective(context, Kind.GatherValue, options, pack(value), isRoot ? unpack : undefined, null);
}

export function allGatherValue(context: Context, value: unknown, options: unknown): Call {
  return valueCollective(context, Kind.AllGatherValue, checkOptions(options, 0), pack(value), unpack);
}
