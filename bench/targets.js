// The project's aims, and how a run stands against each.
import { geometricMean, paired } from './compare.js';
import { isSync, sizeText } from './report.js';
import { OPERATIONS } from './task.js';

const KiB = 1024;

export const verdict = (target, met) => ` (target ${target}: ${met ? 'met' : 'MISSED'})`;

const small = ({ bytes }) => bytes <= KiB;
const large = ({ bytes }) => bytes >= 16 * KiB;
const any = () => true;
const over = (a, b) => a / b;

// Each of these gives what is to be said of some results.
const least = (target, valuesOf) => (results) => {
  const values = results.flatMap(valuesOf);
  const [lowest, under] = [Math.min(...values), values.filter((value) => value < target).length];
  return `minimum ${lowest.toFixed(2)}${verdict(target, under === 0)}${under > 1 ? ` with ${under} of ${values.length} under` : ''}`;
};
const mean = (target, valuesOf) => (results) => {
  const value = geometricMean(results.flatMap(valuesOf));
  return `geometric mean ${value.toFixed(2)}${verdict(target, value >= target)}`;
};
const ratio = (variant) => (result) => result.ratios[variant];
const extraTime = (target, variant) => (results) => {
  const most = Math.max(...results.map(({ tsccl }) => paired(tsccl[variant], tsccl['plain/sync'], (a, b) => a - b)));
  return `at most ${most.toFixed(2)} µs more than plain/sync${verdict(target, most <= target)}`;
};
const ofFloor = (target, variant) => (results) => {
  const times = geometricMean(results.map(({ tsccl, floor }) => paired(tsccl[variant], floor, over)));
  return `${times.toFixed(2)} times the floor's time${verdict(target, times <= target)}`;
};
const nearSync = (variant) => (results) => {
  const excess = ({ tsccl }, combine) => paired(tsccl[variant], tsccl['plain/sync'], combine);
  const far = results.filter((result) => excess(result, over) > 1.15 && excess(result, (a, b) => a - b) > 1);
  const typical = geometricMean(results.map((result) => excess(result, over)));
  return `${typical.toFixed(2)} times Sync's time; ${far.length} rows beyond 15% and 1 µs${verdict(0, far.length === 0)}`;
};
const syncRatios = ({ ratios = {} }) =>
  Object.keys(ratios).flatMap((variant) => (isSync(variant) ? ratios[variant] : []));
const ofReference = ({ reference }) => Object.values(reference.ratios);

const [ALLOC, PLAIN] = ['alloc/sync', 'plain/sync'];

/** For the all-reduce of one transport and number of ranks: [variant, which sizes, ...what to say]. */
function headlineTargets({ transport, ranks }) {
  if (transport === 'tcp') {
    return [
      [PLAIN, small, least(1.2, ratio(PLAIN))],
      [PLAIN, large, least(1, ratio(PLAIN)), mean(2, ratio(PLAIN)), ofFloor(1.1, PLAIN)],
    ];
  }
  if (ranks > 2)
    return [
      [ALLOC, any, mean(2.5, ratio(ALLOC))],
      [PLAIN, any, mean(2, ratio(PLAIN))],
    ];
  return [
    [ALLOC, large, least(2, ratio(ALLOC)), mean(3, ratio(ALLOC))],
    [PLAIN, large, least(1.2, ratio(PLAIN)), mean(2, ratio(PLAIN))],
    [ALLOC, small, least(1.2, ratio(ALLOC))],
    [PLAIN, small, least(1.2, ratio(PLAIN))],
    ['plain/promise', small, extraTime(0.15, 'plain/promise')],
  ];
}

const operations = (result) => result.part === 'operations' && large(result);
const local = (reduces) => (result) =>
  operations(result) && result.transport === 'shm' && Boolean(OPERATIONS[result.operation].reduces) === reduces;
const types = (pattern) => (result) => result.part === 'types' && pattern.test(result.type);

const WIDE_TARGETS = [
  ['reducing, alloc', local(true), mean(3, ratio(ALLOC))],
  ['reducing, plain', local(true), mean(2, ratio(PLAIN))],
  ['copying, alloc', local(false), mean(2, ratio(ALLOC)), ofFloor(1.15, ALLOC)],
  ['copying, plain', local(false), mean(1.3, ratio(PLAIN)), ofFloor(1.15, PLAIN)],
  ...['shm', 'tcp', 'nodes'].map((name) => [
    `any Sync row, ${name}`,
    ({ transport, ratios }) => transport === name && ratios,
    least(0.9, syncRatios),
    (results) => `geometric mean ${geometricMean(results.flatMap(syncRatios)).toFixed(2)}`,
  ]),
  ['promise', operations, nearSync('plain/promise')],
  ['stream', (result) => operations(result) && result.tsccl['plain/stream'], nearSync('plain/stream')],
  ...[
    [/int/, 'integers', 0.5],
    [/^bfloat/, 'bfloat16', 0.5],
    [/^float16/, 'float16', 0.5],
    [/float8/, 'float8', 0.25],
  ].map(([pattern, name, share]) => [`${name} to float32`, types(pattern), least(share, ofReference)]),
  ['list to one array', ({ part }) => part === 'lists', least(0.67, ofReference)],
];

function lines(results, prefix, targets) {
  return targets.flatMap(([name, applies, ...sayings]) => {
    const within = results.filter(applies);
    if (within.length === 0) return [];
    const sizes = within.map(({ bytes }) => bytes);
    const span = `${sizeText(Math.min(...sizes))} to ${sizeText(Math.max(...sizes))}`;
    return `${(prefix + name).padEnd(38)} ${span.padEnd(21)} ${sayings.map((say) => say(within)).join(', ')}`;
  });
}

/** One line for each aim that was measured, naming the sizes that it really covers. */
export function summary(results) {
  const headline = results.filter(({ part }) => part === 'allreduce');
  const prefixOf = ({ transport, ranks }) => `all-reduce, ${transport}, ${ranks} ranks, `;
  const cases = [...new Set(headline.map(prefixOf))].flatMap((prefix) => {
    const within = headline.filter((result) => prefixOf(result) === prefix);
    return lines(within, prefix, headlineTargets(within[0]));
  });
  return [...cases, ...lines(results, '', WIDE_TARGETS)];
}
