import type { Options } from './options.js';
import type { Cell, Member, Outcome, PerIteration, Report, Row } from './results.js';

interface Column {
  readonly name: string;
  readonly unit: string;
  readonly width: number;
  readonly text: (row: Row) => string;
}

/** A number with two decimals, or as many as fit; failing that, in exponent form. */
export function fit(value: number, width: number): string {
  const forms = [...[2, 1, 0].map((digits) => value.toFixed(digits)), value.toExponential(1)];
  return forms.find((text) => text.length <= width) ?? value.toExponential(0);
}

function column(name: string, unit: string, width: number, value: (row: Row) => unknown): Column {
  return { name, unit, width, text: (row) => String(value(row)) };
}

const LEADING = [
  column('size', '(B)', 12, (row) => row.size),
  column('count', '(elements)', 12, (row) => row.count),
  column('type', '', 8, (row) => row.type),
  column('redop', '', 6, (row) => row.redop),
  column('root', '', 6, (row) => row.root),
];
const TIMESTAMP = column('timestamp', '', 24, () => new Date().toISOString());

function half(key: 'out_of_place' | 'in_place', { cpuTime, perIteration }: Options): Column[] {
  const figure = (name: string, unit: string, width: number, field: keyof Cell) =>
    column(name, unit, width, (row) => fit(Number(row[key][field]), width));
  const statistic = (name: string, unit: string, field: keyof PerIteration) =>
    column(name, unit, 7, (row) => fit(Number(row[`${key}_per_iter`]?.[field]), 7));
  const statistics = [
    statistic('i_min', '(us)', 'min_us'),
    statistic('i_max', '(us)', 'max_us'),
    statistic('i_p99', '(us)', 'p99_us'),
    statistic('i_cv%', '(%)', 'cv_pct'),
  ];
  return [
    cpuTime ? figure('cputime', '(us)', 7, 'cpu_time') : figure('time', '(us)', 7, 'time'),
    figure('algbw', '(GB/s)', 6, 'alg_bw'),
    figure('busbw', '(GB/s)', 6, 'bus_bw'),
    column('#wrong', '', 6, (row) => row[key].nwrong ?? 'N/A'),
    ...(perIteration ? statistics : []),
  ];
}

const print = (...lines: string[]) => console.log(lines.map((line) => line.trimEnd()).join('\n'));
const align = (columns: Column[], text: (column: Column) => string) =>
  columns.map((each) => text(each).padStart(each.width)).join('  ');

function preamble(options: Options, members: readonly Member[]): string[] {
  const { minBytes, maxBytes, stepFactor, warmUp, iterations, aggregate, checks, unalign, buffers, form } = options;
  const step = stepFactor > 1 ? `${stepFactor}(factor)` : `${options.stepBytes}(bytes)`;
  const hosts = new Set(members.map(({ hostname }) => hostname)).size;
  const transports = [...new Set(members.flatMap((member) => member.transports))].sort().join() || 'none';
  const two = (value: number) => String(value).padStart(2);
  return [
    `# tsccl perf version ${options.version} node=${process.versions.node}`,
    `# Collective test starting: ${options.collective}_perf`,
    `# nThread ${options.threads ? members.length / (options.gpus || 1) : 1} nGpus ${options.gpus} minBytes ${minBytes} maxBytes ${maxBytes} step: ${step} ` +
      `warmup iters: ${warmUp} iters: ${iterations} agg iters: ${aggregate} validation: ${checks} graph: 0 unalign: ${unalign}`,
    `# ranks: ${members.length} hosts: ${hosts} transports: ${transports} buffers: ${options.gpus > 0 ? 'device' : buffers} form: ${form}`,
    '#',
    '# Using devices',
    ...members.map(
      ({ rank, group, pid, hostname, device, device_info }) =>
        `#  Rank ${two(rank)} Group ${two(group)} Pid ${String(pid).padStart(6)} on ${hostname} device ${device} [${device === 'cpu' ? 'host' : 'gpu'}] ${device_info}`,
    ),
    '#',
  ];
}

/** Prints the header of nccl-tests' table, and returns the report that prints the rest. */
export function openTable(options: Options, members: readonly Member[]): Report {
  const halves = [half('out_of_place', options), half('in_place', options)];
  const columns = [...LEADING, ...halves.flat(), ...(options.timestamps ? [TIMESTAMP] : [])];
  const width = align(halves[0], () => '').length;
  const centred = (title: string) => title.padStart((width + title.length) / 2).padEnd(width);
  const titles = [
    [align(LEADING, () => ''), centred('out-of-place'), centred('in-place')].join('  '),
    align(columns, ({ name }) => name),
    align(columns, ({ unit }) => unit),
  ];
  print(...preamble(options, members), ...titles.map((title) => `#${title.slice(1)}`));

  return {
    row: (row) => print(align(columns, ({ text }) => text(row))),
    end({ out_of_bounds: wrong, average_bus_bandwidth: { bandwidth, okay }, memory, errors }: Outcome) {
      const verdict = (good: boolean) => (good ? 'OK' : 'FAILED');
      const mebibytes = (bytes: number) => `${Math.round(bytes / 2 ** 20)} MiB`;
      print(
        `# Out of bounds values : ${wrong.count} ${verdict(wrong.okay)}`,
        `# Avg bus bandwidth    : ${Number(bandwidth.toPrecision(6))} ${okay === 'unchecked' ? '' : verdict(okay)}`,
        ...(memory
          ? [`# Resident memory      : ${mebibytes(memory.initial)} after init, ${mebibytes(memory.peak)} at peak`]
          : []),
        '#',
        `# Collective test concluded: ${options.collective}_perf`,
        '#',
        errors.map((message) => `# error: ${message.replaceAll('\n', '\n# ')}`).join('\n'),
      );
    },
  };
}
