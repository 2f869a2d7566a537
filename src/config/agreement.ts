import { CollectiveError } from '../errors/collective-error.js';
import { formatRanks, groupRanks } from '../errors/ranks.js';
import { ALGORITHMS, formatSelection, PROTOCOLS } from './selection.js';
import type { Values } from './table.js';

/** The settings that shape what ranks send each other, by the names users know, spelled one way only. */
export function agreedSettings(values: Values, channels: number): Record<string, string> {
  return {
    'algorithm (NCCL_ALGO)': formatSelection(values.algorithm, ALGORITHMS),
    'protocol (NCCL_PROTO)': formatSelection(values.protocol, PROTOCOLS),
    'deterministic (TSCCL_DETERMINISTIC)': String(values.deterministic),
    'launchOrderImplicit (NCCL_LAUNCH_ORDER_IMPLICIT)': String(values.launchOrderImplicit),
    'channels (minCTAs, maxCTAs, NCCL_MIN_CTAS, NCCL_MAX_CTAS, NCCL_MIN_NCHANNELS, NCCL_MAX_NCHANNELS)':
      String(channels),
    NCCL_BUFFSIZE: String(values.bufferBytes ?? 'unset'),
    RCCL_DDA_ENABLE: values.ddaEnable ? '1' : '0',
    RCCL_DDA_THRESHOLD: values.ddaThreshold < 0 ? 'unset' : String(values.ddaThreshold),
    NCCL_PAT_ENABLE: String(Math.min(values.patEnable, 2)),
    TSCCL_TRACE: values.trace === undefined ? 'unset' : 'set',
    RCCL_LATENCY_PROFILER: values.profiler ? '1' : '0',
    NCCL_COLLTRACE_RECORD_MAX: values.profiler ? String(values.profilerRecordMax) : 'unused',
  };
}

/**
 * Compares the `agreed` settings of all ranks, given in rank order.
 * @throws `Mismatch`, listing each setting that differs; its `ranks` are those outside the largest group.
 */
export function checkAgreement(agreed: readonly Readonly<Record<string, string>>[]): void {
  const conflicts: string[] = [];
  const minority = new Set<number>();
  for (const name of new Set(agreed.flatMap(Object.keys))) {
    if (agreed.every((settings) => settings[name] === agreed[0]?.[name])) continue;
    const groups = groupRanks(agreed.map((settings) => settings[name] ?? 'unset'));
    conflicts.push(`${name} is ${groups.map(({ value, ranks }) => `${value} on ${formatRanks(ranks)}`).join(' but ')}`);
    for (const rank of groups.slice(1).flatMap(({ ranks }) => ranks)) minority.add(rank);
  }
  if (conflicts.length === 0) return;
  throw new CollectiveError(
    'Mismatch',
    `Ranks disagree on their settings: ${conflicts.join('; ')}. ` +
      'Give every rank the same value, in its config, its environment and its conf files',
    { ranks: [...minority].sort((a, b) => a - b) },
  );
}
