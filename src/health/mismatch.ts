// Finds ranks that disagree on a call, and words it.
import { type LoggedCall, loggedCall } from '../engine/call-log.js';
import { formatRanks, groupRanks } from '../errors/ranks.js';
import { views } from '../memory/window.js';
import { describeCall } from '../plan/fingerprint.js';
import { Op } from '../plan/layout.js';
import type { Fabric } from '../transports/fabric.js';
import { Box, Logged } from '../transports/layout.js';
import { ranksOf } from './presence.js';
import type { Verdict } from './verdict.js';

const { i32, f64 } = views;

const ADVICE = 'Every rank must make the same collective calls in the same order.';

/** The first recent turn, up to `last`, in which ranks have logged different calls. */
export function disputedTurn(fabric: Fabric, last: number): number | undefined {
  const members = ranksOf(fabric).map((rank) => fabric.member(rank));
  for (let turn = Math.max(1, last - Logged.Calls + 1); turn <= last; turn++) {
    const [first, ...others] = members.flatMap((member) => loggedCall(member, turn) ?? []);
    if (others.some(({ signature, shape }) => signature !== first.signature || shape !== first.shape)) return turn;
  }
  return undefined;
}

/** Shows each rank's call in a disputed turn, the majority's first. */
export function dispute(fabric: Fabric, turn: number): Verdict {
  const calls = ranksOf(fabric).map((rank) => loggedCall(fabric.member(rank), turn));
  const sides = groupRanks(calls.map((call) => call && `${call.signature}/${call.shape}`));
  const lines = groupRanks(calls.map((call) => call && describeCall(call.signature, call.shape, call.count))).map(
    ({ value, ranks }) => `  ${formatRanks(ranks)}: ${value}`,
  );
  // With no majority, nobody is more to blame than anybody else.
  const odd = sides[0].ranks.length > sides[1]?.ranks.length ? sides.slice(1) : sides;
  return {
    code: 'Mismatch',
    message: [`The ranks disagree on operation ${turn}:`, ...lines, ADVICE].join('\n'),
    ranks: odd.flatMap(({ ranks }) => ranks).sort((a, b) => a - b),
  };
}

export interface Fingerprint extends LoggedCall {
  readonly turn: number;
}

/** Words a message that is not the one that its receiver expects. */
export function wrongMessage(peer: number, theirs: Fingerprint, rank: number, own: Fingerprint): Verdict {
  const { turn } = own;
  const theirTurn = turn + ((theirs.turn - turn) | 0);
  const [sent, expected] = [theirs, own].map(({ signature, shape, count }) => describeCall(signature, shape, count));
  const lines =
    turn === 0
      ? [`Rank ${peer} sent ${sent}, but rank ${rank} receives ${expected}.`, 'A send and its receive must agree.']
      : [
          `The ranks disagree on operation ${Math.min(turn, theirTurn)}:`,
          `  rank ${peer} sends its part of operation ${theirTurn}: ${sent}`,
          `  rank ${rank} expects that of operation ${turn}: ${expected}`,
          ADVICE,
        ];
  return { code: 'Mismatch', message: lines.join('\n'), ranks: [...new Set([peer, rank])].sort((a, b) => a - b) };
}

/** Explains a message that an operation refused, where the logs agree or say nothing. */
export function strayMessage({ rank }: Fabric, op: number): Verdict {
  const box = f64[op + Op.FaultBox];
  const [turn, signature, shape] = [Box.Turn, Box.Signature, Box.Shape].map((word) => i32[(box + word) / 4]);
  return wrongMessage(f64[op + Op.FaultPeer], { turn, signature, shape, count: f64[(box + Box.Remaining) / 8] }, rank, {
    turn: f64[op + Op.Turn],
    signature: f64[op + Op.Signature],
    shape: f64[op + Op.Shape],
    count: Math.max(0, f64[op + Op.FaultCount]),
  });
}
