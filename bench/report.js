// A result has its row's facts; samples by name in `peers` and `tsccl`, and the `floor`'s; and by variant, `ratios` to
// the fastest peer and to a `reference`.
import { median } from './compare.js';

export const LEGEND =
  "Median µs a call. x is the fastest peer's time over ours, paired by round. The worst rows come first.";

export function sizeText(bytes) {
  const power = Math.max(0, Math.min(3, Math.floor(Math.log2(bytes) / 10)));
  return `${Number((bytes / 1024 ** power).toPrecision(3))} ${['B', 'KiB', 'MiB', 'GiB'][power]}`;
}

export const timeText = (time) => time.toFixed(time < 10 ? 2 : time < 100 ? 1 : 0);

export const isSync = (variant) => !/promise|stream/.test(variant);

/** The least ratio of a row's `Sync` forms. */
export function worstOf({ ratios = {} }) {
  return Math.min(...Object.entries(ratios).flatMap(([variant, ratio]) => (isSync(variant) ? ratio : [])));
}

export function worstFirst(results) {
  return results.toSorted((a, b) => worstOf(a) - worstOf(b) || 0);
}

/** The name and the time. */
export function fastestPeer({ peers }) {
  return Object.entries(peers)
    .map(([name, times]) => [name, median(times)])
    .sort((a, b) => a[1] - b[1])[0];
}

export function describeCall({ transport, ranks, operation, type, operator, bytes, inPlace, unaligned }) {
  const data =
    type === 'float32' ? [inPlace && 'in place', unaligned && 'unaligned'].filter(Boolean) : [type, operator];
  return `${transport.padEnd(5)} ${ranks} ${operation.padEnd(14)} ${sizeText(bytes).padStart(9)} ${data.join(' ').padEnd(18)}`;
}

export function describeResult(result) {
  const { floor, tsccl, ratios, reference } = result;
  const [peer, time] = fastestPeer(result) ?? [];
  const ours = Object.entries(tsccl).map(([variant, times]) => {
    const against = [
      ratios && `${ratios[variant].toFixed(2)}x`,
      reference && `(${reference.ratios[variant].toFixed(2)} of ${reference.name})`,
    ];
    return [variant, timeText(median(times)), ...against.filter(Boolean)].join(' ').padEnd(variant.length + 13);
  });
  const others = [peer ? `${peer} ${timeText(time)}` : 'no peer', floor ? `floor ${timeText(median(floor))}` : ''];
  return [describeCall(result), others[0].padEnd(18), others[1].padEnd(12), ...ours].join(' ').trimEnd();
}
