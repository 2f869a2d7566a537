// A result is { transport, ranks, bytes, peers, floor, tsccl, ratios }: samples by name for the peers and our variants,
// those of a bare socket if there is one, and our ratios.
import { median, paired } from './compare.js';

const KiB = 1024;
const MiB = 1024 * KiB;

const two = (ranks) => ranks === 2;
const more = (ranks) => ranks > 2;
const any = () => true;

/** The ranges over which the project states its speed. */
const RANGES = [
  { over: 'shm', variant: 'alloc/sync', ranks: two, from: 16 * KiB, to: 64 * MiB, least: 2, mean: 3 },
  { over: 'shm', variant: 'plain/sync', ranks: two, from: 16 * KiB, to: 64 * MiB, least: 1.2, mean: 2 },
  { over: 'shm', variant: 'alloc/sync', ranks: two, from: 8, to: KiB, least: 1.2 },
  { over: 'shm', variant: 'plain/sync', ranks: two, from: 8, to: KiB, least: 1.2 },
  { over: 'shm', variant: 'plain/promise', ranks: two, from: 8, to: KiB, extra: 0.15 },
  { over: 'shm', variant: 'alloc/sync', ranks: more, from: 8, to: 64 * MiB, mean: 2.5 },
  { over: 'shm', variant: 'plain/sync', ranks: more, from: 8, to: 64 * MiB, mean: 2 },
  { over: 'tcp', variant: 'plain/sync', ranks: any, from: 8, to: KiB, least: 1.2 },
  { over: 'tcp', variant: 'plain/sync', ranks: any, from: 16 * KiB, to: 64 * MiB, least: 1, mean: 2 },
  { over: 'tcp', variant: 'plain/sync', ranks: any, from: 16 * KiB, to: 64 * MiB, ofFloor: 1.1 },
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

export function row({ bytes, peers, floor, tsccl, ratios }) {
  return line(
    sizeText(bytes),
    [...Object.values(peers), ...(floor ? [floor] : [])].map((times) => timeText(median(times))),
    Object.entries(tsccl).map(([name, times]) => `${timeText(median(times))} ${ratios[name].toFixed(2).padStart(5)}x`),
  );
}

function geometricMean(values) {
  return Math.exp(values.reduce((sum, value) => sum + Math.log(value), 0) / values.length);
}

function figures({ variant, least, mean, extra, ofFloor }, results) {
  const goal = (target, met) => (target === undefined ? '' : ` (target ${target}: ${met ? 'met' : 'MISSED'})`);
  if (extra !== undefined) {
    const most = Math.max(...results.map(({ tsccl }) => paired(tsccl[variant], tsccl['plain/sync'], (a, b) => a - b)));
    return `at most ${most.toFixed(2)} µs more than plain/sync${goal(extra, most <= extra)}`;
  }
  if (ofFloor !== undefined) {
    const times = geometricMean(results.map(({ tsccl, floor }) => paired(tsccl[variant], floor, (a, b) => a / b)));
    return `geometric mean ${times.toFixed(2)} times a bare socket's time${goal(ofFloor, times <= ofFloor)}`;
  }
  const ratios = results.map((result) => result.ratios[variant]);
  const lowest = Math.min(...ratios);
  const geometric = geometricMean(ratios);
  return (
    `minimum ${lowest.toFixed(2)}${goal(least, lowest >= least)}, ` +
    `geometric mean ${geometric.toFixed(2)}${goal(mean, geometric >= mean)}`
  );
}

/** One line for each range and rank count that was measured, naming the sizes that it really covers. */
export function summary(results) {
  const cases = new Map(results.map(({ transport, ranks }) => [`${transport} ${ranks}`, { transport, ranks }]));
  return [...cases.values()].flatMap(({ transport, ranks }) =>
    RANGES.filter((range) => range.over === transport && range.ranks(ranks)).flatMap((range) => {
      const within = results.filter(
        (each) =>
          each.transport === transport && each.ranks === ranks && each.bytes >= range.from && each.bytes <= range.to,
      );
      if (within.length === 0) return [];
      const sizes = within.map(({ bytes }) => bytes);
      const span = `${sizeText(Math.min(...sizes))} to ${sizeText(Math.max(...sizes))}`;
      return `${transport}  ${ranks} ranks  ${range.variant.padEnd(13)}  ${span.padEnd(17)} ${figures(range, within)}`;
    }),
  );
}
