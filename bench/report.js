// A result is { ranks, bytes, peers, tsccl, ratios }: samples by name for the peers and our variants, and our ratios.
import { median, paired } from './compare.js';

const KiB = 1024;
const MiB = 1024 * KiB;

/** The ranges over which the project states its speed. */
const RANGES = [
  { variant: 'alloc/sync', twoRanks: true, from: 16 * KiB, to: 64 * MiB, least: 2, mean: 3 },
  { variant: 'plain/sync', twoRanks: true, from: 16 * KiB, to: 64 * MiB, least: 1.2, mean: 2 },
  { variant: 'alloc/sync', twoRanks: true, from: 8, to: KiB, least: 1.2 },
  { variant: 'plain/sync', twoRanks: true, from: 8, to: KiB, least: 1.2 },
  { variant: 'plain/promise', twoRanks: true, from: 8, to: KiB, extra: 0.15 },
  { variant: 'alloc/sync', twoRanks: false, from: 8, to: 64 * MiB, mean: 2.5 },
  { variant: 'plain/sync', twoRanks: false, from: 8, to: 64 * MiB, mean: 2 },
];

function sizeText(bytes) {
  const power = [3, 2, 1, 0].find((exponent) => bytes % KiB ** exponent === 0);
  return `${bytes / KiB ** power} ${['B', 'KiB', 'MiB', 'GiB'][power]}`;
}

const timeText = (time) => time.toFixed(time < 10 ? 2 : time < 100 ? 1 : 0);

function line(size, peers, ours) {
  const cells = [size.padStart(8), ...peers.map((cell) => cell.padStart(12)), ...ours.map((cell) => cell.padStart(16))];
  return cells.join('');
}

export function heading(peers, variants) {
  return line('size', peers, variants);
}

export function row({ bytes, peers, tsccl, ratios }) {
  return line(
    sizeText(bytes),
    Object.values(peers).map((times) => timeText(median(times))),
    Object.entries(tsccl).map(([name, times]) => `${timeText(median(times))} ${ratios[name].toFixed(2).padStart(5)}x`),
  );
}

function figures({ variant, least, mean, extra }, results) {
  const goal = (target, met) => (target === undefined ? '' : ` (target ${target}: ${met ? 'met' : 'MISSED'})`);
  if (extra !== undefined) {
    const most = Math.max(...results.map(({ tsccl }) => paired(tsccl[variant], tsccl['plain/sync'], (a, b) => a - b)));
    return `at most ${most.toFixed(2)} µs more than plain/sync${goal(extra, most <= extra)}`;
  }
  const ratios = results.map((result) => result.ratios[variant]);
  const lowest = Math.min(...ratios);
  const geometric = Math.exp(ratios.reduce((sum, ratio) => sum + Math.log(ratio), 0) / ratios.length);
  return (
    `minimum ${lowest.toFixed(2)}${goal(least, lowest >= least)}, ` +
    `geometric mean ${geometric.toFixed(2)}${goal(mean, geometric >= mean)}`
  );
}

/** One line for each range and rank count that was measured, naming the sizes that it really covers. */
export function summary(results) {
  const counts = [...new Set(results.map(({ ranks }) => ranks))];
  return counts.flatMap((ranks) =>
    RANGES.filter(({ twoRanks }) => twoRanks === (ranks === 2)).flatMap((range) => {
      const within = results.filter(
        (each) => each.ranks === ranks && each.bytes >= range.from && each.bytes <= range.to,
      );
      if (within.length === 0) return [];
      const sizes = within.map(({ bytes }) => bytes);
      const span = `${sizeText(Math.min(...sizes))} to ${sizeText(Math.max(...sizes))}`;
      return `${ranks} ranks  ${range.variant.padEnd(13)}  ${span.padEnd(17)} ${figures(range, within)}`;
    }),
  );
}
