// What only the ranks of a job can find together: how each pair is joined, and how their set-ups differ.
import { readConfFiles } from '../../config/conf-files.js';
import { formatRanks, groupRanks } from '../../errors/ranks.js';
import type { Communicator } from '../../index.js';
import { usableCores } from '../../os/cores.js';
import { error, type Finding, ok, warning } from './finding.js';
import { describeMeasure, type Measure, measure } from './probe.js';

/** Beyond this, each rank is measured only with rank 0 and with the next. */
const MAX_RANKS_FOR_ALL_PAIRS = 16;
/** A pair is slow if its bandwidth is less than this share of the median for its transport. */
const SLOW = 1 / 3;
/** These differ by nature, or must not be shown. */
const NOT_COMPARED = ['TSCCL_ID', 'TSCCL_SECRET', 'TSCCL_RANK', 'NCCL_HOSTID'];

function pairsOf(size: number): [number, number][] {
  const ranks = [...Array(size).keys()];
  const partners = (b: number) => (size <= MAX_RANKS_FOR_ALL_PAIRS ? ranks.slice(0, b) : [...new Set([0, b - 1])]);
  return ranks.slice(1).flatMap((b) => partners(b).map((a): [number, number] => [a, b]));
}

/** One pair at a time, so that none slows another. */
export async function pairs(comm: Communicator): Promise<Finding[]> {
  const own: (Measure & { a: number; b: number })[] = [];
  for (const [a, b] of pairsOf(comm.size)) {
    if (comm.rank === a) own.push({ a, b, ...measure(comm, b) });
    if (comm.rank === b) measure(comm, a);
    await comm.barrier();
  }
  const all = ((await comm.gatherValue(own)) ?? []).flat();
  const usual = (name: string) => {
    const bandwidths = all.flatMap(({ transport, bandwidth }) => (transport === name ? bandwidth : []));
    return bandwidths.sort((x, y) => x - y)[bandwidths.length >> 1];
  };
  const medians = new Map(['P2P', 'SHM', 'NET'].map((name) => [name, usual(name)]));
  return all.map((pair) => {
    const { a, b, transport, bandwidth, intact } = pair;
    const text = `${a} and ${b}: ${describeMeasure(pair)}`;
    if (!intact)
      return error('Pair', `${text}, but data came back changed`, 'Check the network and the memory of both hosts');
    if (transport === 'NET' && comm.peers[a].host === comm.peers[b].host) {
      const advice =
        'For shared memory, run them as one user in one network namespace, with one NCCL_HOSTID. NCCL_DEBUG=INFO says which is amiss';
      return warning('Pair', `${text}, although both are on ${comm.peers[a].host}`, advice);
    }
    if (bandwidth >= SLOW * (medians.get(transport) as number)) return ok('Pair', text);
    return warning(
      'Pair',
      `${text}, much slower than the others`,
      'Look for other work on their hosts, or a slower interface',
    );
  });
}

function ownSetup(): Record<string, string> {
  const files = [...readConfFiles(process.env.NCCL_CONF_FILE).definitions].map(([name, { text }]) => [name, text]);
  const variables = [...files, ...Object.entries(process.env)].filter(([name]) =>
    /^(NCCL|RCCL|TSCCL)_/.test(name as string),
  );
  return {
    Node: process.version,
    ...Object.fromEntries(variables.filter(([name]) => !NOT_COMPARED.includes(name as string))),
  };
}

export async function differences(comm: Communicator): Promise<Finding[]> {
  const setups = (await comm.gatherValue(ownSetup())) ?? [];
  const findings = [...new Set(setups.flatMap(Object.keys))].flatMap((name) => {
    const groups = groupRanks(setups.map((setup) => setup[name] ?? 'unset'));
    const text = `${name} is ${groups.map(({ value, ranks }) => `${value} on ${formatRanks(ranks)}`).join(' but ')}`;
    return groups.length > 1
      ? warning('Settings', text, 'Give every rank the same, unless you mean them to differ')
      : [];
  });
  return findings.length > 0 ? findings : [ok('Settings', 'The same on every rank')];
}

export async function crowding(comm: Communicator): Promise<Finding[]> {
  const allowed = (await comm.gatherValue(usableCores())) ?? [];
  return groupRanks(allowed.map((_, rank) => comm.peers[rank].host)).flatMap(({ value: host, ranks }) => {
    const cores = new Set(ranks.flatMap((rank) => allowed[rank])).size;
    const advice = "Start fewer ranks there, or loosen the launcher's binding to cores";
    return ranks.length > cores ? warning('Cores', `${host} has ${ranks.length} ranks on ${cores} cores`, advice) : [];
  });
}
