// Sockets that have failed although the ranks at their other ends are, as far as anyone has said, still there.
import type { Fabric } from '../transports/fabric.js';
import { hasEnded } from '../transports/net.js';
import { isGone, ranksOf } from './presence.js';
import type { Verdict } from './verdict.js';

interface Breach {
  readonly verdict: Verdict;
  /** Otherwise the notice that explains it may be on its way. */
  readonly certain: boolean;
}

export function findBreach(fabric: Fabric, waitingIn: string): Breach | undefined {
  const unreachable = fabric.remote?.unreachable;
  const isCut = (rank: number) => unreachable?.has(rank) || fabric.linksTo(rank).some(hasEnded);
  const peer = unreachable && ranksOf(fabric).find((rank) => isCut(rank) && !isGone(fabric, rank));
  if (peer === undefined) return undefined;
  const { reason, kind } = unreachable?.get(peer) ?? { reason: `rank ${peer}: the connection broke`, kind: 'unsure' };
  const what = `Rank ${fabric.rank}, in ${waitingIn}, cannot reach ${reason}`;
  const verdict: Verdict =
    kind === 'own'
      ? { code: 'SystemError', message: what.replace(/(; raise .*)?$/, '; raise `ulimit -n`'), ranks: [] }
      : { code: 'RemoteError', message: `${what}. Check the network between the two`, ranks: [peer] };
  return { verdict, certain: kind !== 'unsure' };
}
