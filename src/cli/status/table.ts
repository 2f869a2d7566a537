import { formatRanks } from '../../errors/ranks.js';
import { labelOf } from './holders.js';
import type { CommunicatorStatus, JobStatus, RankStatus, Report } from './report.js';

const HEADINGS = ['RANK', 'PID', 'STATE', 'COLLECTIVES', 'LAST MESSAGE', 'WAITING'];

/** Escapes, as JSON does, whatever a terminal would act on or reorder text by. */
export function harmless(text: string): string {
  const escaped = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return text.replace(/[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu, escaped);
}

function rowOf({ rank, pid, state, position, lastMessage, waits }: RankStatus): string[] {
  const waiting = waits.slice(0, 1).map(({ call, on, seconds }) => {
    const whom = on.length > 0 ? ` for ${formatRanks(on)}` : '';
    // A collective is in its own column already.
    const where = position?.startsWith('in ') && call.startsWith('operation ') ? '' : ` in ${call}`;
    return `${seconds.toFixed(1)} s${whom}${where}${waits.length > 1 ? `, and in ${waits.length - 1} more` : ''}`;
  });
  if (state === 'waiting' && waits.length === 0) waiting.push('in another communicator');
  return [rank, pid, state, position, lastMessage, waiting[0]].map((cell) => String(cell ?? '-'));
}

/** Leaves out the columns that say nothing. */
function tabulate(ranks: readonly RankStatus[]): string[] {
  const body = ranks.map(rowOf);
  const columns = [...HEADINGS.keys()].filter((column) => body.some((row) => row[column] !== '-'));
  const rows = [HEADINGS, ...body];
  const widths = HEADINGS.map((_, column) => Math.max(...rows.map((row) => row[column].length)));
  const line = (row: string[]) => columns.map((column) => row[column].padEnd(widths[column])).join('  ');
  return rows.map((row) => line(row).trimEnd());
}

function describeCommunicator(comm: CommunicatorStatus): string[] {
  const { id, name, size, ranks, elsewhere, failure } = comm;
  const away = elsewhere.length > 0 ? `, with ${formatRanks(elsewhere)} on other machines` : '';
  const verdict = failure ? `Failed with ${failure.code}: ${failure.message}`.split('\n') : [];
  return [
    `Communicator ${name === null ? '' : `${labelOf(comm)} `}${id} of size ${size}${away}`,
    ...[...tabulate(ranks), ...verdict].map((line) => `  ${line}`),
  ];
}

function describeJob({ communicators, summary }: JobStatus, index: number): string[] {
  return [`Job ${index + 1}: ${summary}`, ...communicators.flatMap(describeCommunicator)];
}

export function describe({ jobs, unjoined }: Report): string[] {
  const others = unjoined.length > 0 ? [[`In init(), or with no communicator left: pid ${unjoined.join(', ')}`]] : [];
  return [...jobs.map(describeJob), ...others].flatMap((lines) => ['', ...lines]).slice(1);
}
