import { checkSize, wholeNumber } from '../../bootstrap/seat.js';
import { CollectiveError } from '../../errors/collective-error.js';
import { invalid } from '../../errors/invalid.js';
import { type DType, OPERATORS, type ReduceOp, supports, TYPE_NAMED, TYPES } from '../../kernels/table.js';
import type { Series } from '../report/series.js';
import { COLLECTIVES, type CollectiveName } from './collectives.js';

/** An operator as nccl-tests names it: `mulsum` is a sum of scaled inputs. */
export type Operator = ReduceOp | 'mulsum';

/** The checked command line, as plain data that can be sent to the ranks. */
export type Options = ReturnType<typeof parseOptions>;

type Flags = Record<string, string | undefined>;

const ALL_OPERATORS: Operator[] = ['sum', 'prod', 'max', 'min', 'avg', 'mulsum'];
const TYPE_LABELS: Partial<Record<DType, string>> = {
  float16: 'half',
  float32: 'float',
  float64: 'double',
  float8e4m3: 'f8e4m3',
  float8e5m2: 'f8e5m2',
};
const MAX_GPUS = 32;
const SPLITS = { AND: '&', OR: '|', MOD: '%', DIV: '/' } as const;

/** A type's name in nccl-tests. */
export const labelOf = (dtype: DType): string => TYPE_LABELS[dtype] ?? dtype;

/** The error for options that cannot be used as given. */
export const refusal = (message: string) => new CollectiveError('InvalidArgument', message);

function integer(name: string, text: string | undefined, least: number, most = 2 ** 31 - 1): number {
  const value = /^-?\d+$/.test(text ?? '') ? Number(text) : Number.NaN;
  if (value >= least && value <= most) return value;
  throw invalid(name, `a whole number from ${least} to ${most}`, text);
}

function decimal(name: string, text: string, unit: string): number {
  if (/^(\d+\.?\d*|\.\d+)$/.test(text)) return Number(text);
  throw invalid(name, `a number of ${unit}`, text);
}

function size(name: string, text: string | undefined, least: number): number {
  const [, digits, unit = ''] = /^(\d+\.?\d*|\.\d+)([KMG])?$/.exec(text?.toUpperCase() ?? '') ?? [];
  const bytes = Math.floor(Number(digits) * 1024 ** ['', 'K', 'M', 'G'].indexOf(unit));
  if (Number.isSafeInteger(bytes) && bytes >= least) return bytes;
  throw invalid(name, `a size of at least ${least} bytes, such as 8, 16K, 1.5M or 1G`, text);
}

function oneOf<Choice extends string>(name: string, text: string | undefined, choices: readonly Choice[]): Choice {
  const choice = choices.find((each) => each === text);
  if (choice === undefined) throw invalid(name, `one of ${choices.join(', ')}`, text);
  return choice;
}

function collectiveOf(text: string): CollectiveName {
  const names = Object.keys(COLLECTIVES) as CollectiveName[];
  const squash = (name: string) => name.toLowerCase().replace(/[-_]|perf$/g, '');
  return names.find((name) => squash(name) === squash(text)) ?? oneOf('collective', text, names);
}

/** The types to measure, each with the operators to measure it with. */
function typesAndOperators({ datatype, op }: Flags): { dtypes: DType[]; operators: Operator[] } {
  const named = TYPES.find(({ name }) => name === datatype)?.name;
  const labels = TYPES.map(({ name }) => labelOf(name));
  const label = oneOf('--datatype', named ? labelOf(named) : datatype, [...labels, 'all']);
  const operator = oneOf('--op', op, [...OPERATORS, 'mulsum', 'all']);
  const dtypes = TYPES.map(({ name }) => name).filter((name) => label === 'all' || label === labelOf(name));
  if (operator === 'all') return { dtypes, operators: ALL_OPERATORS };
  const usable = dtypes.filter(
    (name) => operator === 'mulsum' || supports(TYPE_NAMED[name], OPERATORS.indexOf(operator)),
  );
  if (usable.length === 0) throw invalid('--datatype', `an integer type for --op ${operator}`, datatype);
  return { dtypes: usable, operators: [operator] };
}

function ranksOf(flags: Flags): { ranks: number | undefined; threads: boolean } {
  const count = (name: string, text: string | undefined) => checkSize(wholeNumber(text), name);
  const ranks = flags.ranks === undefined ? undefined : count('--ranks', flags.ranks);
  const threads = count('--nthreads', flags.nthreads);
  if (threads === 1) return { ranks, threads: Boolean(flags.threads) };
  if (ranks === undefined) return { ranks: threads, threads: true };
  throw refusal('ranks are all processes or all threads: give --nthreads or --ranks, not both');
}

/** How `NCCL_TESTS_SPLIT` or `NCCL_TESTS_SPLIT_MASK` turns a rank into its group. */
function splitOf(): { operator: (typeof SPLITS)[keyof typeof SPLITS]; operand: number } | undefined {
  const { NCCL_TESTS_SPLIT: split, NCCL_TESTS_SPLIT_MASK: mask } = process.env;
  if (mask) {
    if (!/^(0x)?[\da-f]{1,8}$/i.test(mask)) throw invalid('NCCL_TESTS_SPLIT_MASK', 'hexadecimal, such as 0x7', mask);
    return { operator: SPLITS.AND, operand: Number.parseInt(mask, 16) };
  }
  if (!split) return undefined;
  const [, word, digits] = /^\s*([A-Z]+|\S)\s*(\w+)\s*$/.exec(split.toUpperCase()) ?? [];
  const operator = Object.entries(SPLITS).find((spellings) => spellings.includes(word as never))?.[1];
  const operand = Number(digits);
  const least = operator === SPLITS.MOD || operator === SPLITS.DIV ? 1 : 0;
  if (operator && Number.isInteger(operand) && operand >= least && operand < 2 ** 31) return { operator, operand };
  throw invalid('NCCL_TESTS_SPLIT', "AND, OR, MOD or DIV and a number, such as 'MOD 2'", split);
}

/** Checks the flags and the `NCCL_TESTS_` variables. What depends on the number of ranks is checked by the ranks. */
export function parseOptions(collective: string, flags: Flags, version: string | undefined, overlay: Series[]) {
  const whole = (name: string, least: number, most?: number) => integer(`--${name}`, flags[name], least, most);
  const wholeOrAuto = (name: string, least: number) =>
    flags[name] === 'auto' ? ('auto' as const) : whole(name, least);
  const on = (name: string) => whole(name, 0, 1) === 1;
  const { NCCL_TESTS_DEVICE: device, NCCL_TESTS_MIN_BW: minBandwidth } = process.env;
  const gpus = whole('ngpus', 0, MAX_GPUS);
  if (device && gpus === 0) throw refusal('NCCL_TESTS_DEVICE is for GPUs; give -g, or unset it');
  if (gpus > 0 && flags.buffers !== 'alloc') throw refusal('--buffers is for host memory; leave it out with -g');
  const forms = gpus > 0 ? (['stream', 'sync', 'promise'] as const) : (['sync', 'promise'] as const);
  if (flags.local_register === '2')
    throw refusal('--local_register 2 (windows) has no counterpart in tsccl; use --buffers alloc');

  const options = {
    version,
    args: process.argv.slice(2),
    collective: collectiveOf(collective),
    ...ranksOf(flags),
    ...typesAndOperators(flags),
    buffers: oneOf('--buffers', flags.buffers, ['alloc', 'plain']),
    form: oneOf('--form', flags.form ?? forms[0], [...forms]),
    gpus,
    firstDevice: device ? integer('NCCL_TESTS_DEVICE', device, 0) : undefined,
    minBytes: size('--minbytes', flags.minbytes, 0),
    maxBytes: size('--maxbytes', flags.maxbytes, 0),
    stepBytes: size('--stepbytes', flags.stepbytes, 1),
    stepFactor: whole('stepfactor', 1),
    iterations: wholeOrAuto('iters', 1),
    warmUp: wholeOrAuto('warmup_iters', 0),
    aggregate: whole('agg_iters', 1),
    cycles: whole('run_cycles', 0) || Infinity,
    root: whole('root', -1),
    checks: whole('check', 0),
    average: whole('average', 0, 3),
    blocking: whole('blocking', 0, 3),
    timeout: flags.timeout === undefined ? undefined : decimal('--timeout', flags.timeout, 'seconds') || Infinity,
    cpuTime: on('report_cputime'),
    timestamps: on('report_timestamps'),
    register: on('local_register'),
    memory: on('memory'),
    unalign: whole('unalign', 0),
    perIteration: on('per_iter_timing'),
    skip: whole('per_iter_skip', 0),
    jsonFile: flags.output_file,
    htmlFile: flags.report,
    overlay,
    onTerminal: process.stdout.isTTY === true && process.env.TERM !== 'dumb',
    minBandwidth: minBandwidth ? decimal('NCCL_TESTS_MIN_BW', minBandwidth, 'GB/s') : undefined,
    split: splitOf(),
  };

  const { minBytes, maxBytes, skip, iterations, jsonFile } = options;
  if (minBytes > maxBytes) throw refusal(`--minbytes (${minBytes}) must not exceed --maxbytes (${maxBytes})`);
  if (skip > 0 && !options.perIteration) throw refusal('--per_iter_skip needs --per_iter_timing 1');
  if (iterations !== 'auto' && skip >= iterations) throw refusal('--per_iter_skip must be less than --iters');
  if (jsonFile?.endsWith('.json') === false) throw invalid('--output_file', 'a name that ends in .json', jsonFile);
  return options;
}
