import { type Command, Option } from 'commander';
import { writePage } from '../report/page.js';
import { readSeries } from '../report/series.js';

type Flags = { overlay?: string[] } & Record<string, string | undefined>;

/** The flags of nccl-tests for features that tsccl lacks. They are parsed in order to be refused by name. */
const ABSENT_FLAGS = [
  '-p, --parallel_init',
  '-y, --stream_null',
  '-G, --cudagraph',
  '-x, --cta_policy',
  '-D, --device_implementation',
  '-V, --device_cta_count',
];

const HELP = `
Collectives: all_reduce, all_gather, broadcast, reduce, reduce_scatter, alltoall,
alltoallv, gather, scatter, sendrecv, hypercube.
Sizes take a K, M or G suffix. Under a launcher, the job's own ranks are used.

Exit status: 0; 7 for wrong results or too little bandwidth; 3 for a library
error; 4 for a timeout; 2 for a mistake in the command line.

Examples:
  tsccl perf all_reduce --ranks 4 -b 8 -e 64M -f 2
  tsccl perf all_reduce -g 8 -b 16 -e 256M -f 4
  tsccl perf all_gather --buffers plain --form promise -d all -J results.json
  tsccl perf all_reduce -b 8 -e 64M -f 2 --report speed.html --overlay nccl.json`;

/** Adds `tsccl perf`. */
export function addPerfCommand(program: Command): void {
  const command = program
    .command('perf')
    .description('time and check a collective, as nccl-tests does')
    .argument('[collective]', 'the collective to measure; none to chart only the --overlay files')
    .option('--ranks <count>', 'how many ranks to start (default: 2, or 1 with -g above 1)')
    .option('--threads', 'make the ranks threads of one process')
    .option('--buffers <kind>', 'alloc (comm.alloc) or plain (new typed arrays)', 'alloc')
    .option('--form <form>', 'sync, promise or, with -g, stream (default: stream with -g, else sync)')
    .option('-g, --ngpus <count>', 'measure GPU memory, with this many ranks in each process or thread', '0')
    .option('-t, --nthreads <count>', 'above 1, the same as --threads --ranks <count>', '1')
    .option('-b, --minbytes <size>', 'the first size', '32M')
    .option('-e, --maxbytes <size>', 'the largest size', '32M')
    .option('-i, --stepbytes <size>', 'what is added between sizes', '1M')
    .option('-f, --stepfactor <factor>', 'above 1, what sizes are multiplied by instead', '1')
    .option('-n, --iters <count>', 'timed iterations; auto fills 20 ms and is at least 20', 'auto')
    .option('-w, --warmup_iters <count>', 'untimed iterations; auto runs until the time settles', 'auto')
    .option('-m, --agg_iters <count>', 'calls in the group that makes an iteration', '1')
    .option('-N, --run_cycles <count>', 'how often to run the whole table; 0 is forever', '1')
    .option('-o, --op <name>', 'sum, prod, max, min, avg, mulsum, all of those, or and, or, xor', 'sum')
    .option('-d, --datatype <name>', 'a type, by its name in nccl-tests or tsccl, or all', 'float')
    .option('-r, --root <rank>', 'the root; -1 is each rank in turn', '0')
    .option('-c, --check <rounds>', 'how often to check each result', '1')
    .option('-a, --average <0-3>', "whose time is shown: 0 rank 0's, 1 the mean, 2 the least, 3 the most", '1')
    .option('-z, --blocking <0-3>', 'a barrier after each iteration: 1 timed, 3 untimed, else none', '0')
    .option('-T, --timeout <seconds>', "the longest wait; 0 is none (default: the library's)")
    .option('-C, --report_cputime <0|1>', 'show the time until a call returns, not until it completes', '0')
    .option('-S, --report_timestamps <0|1>', 'add the time of day to each row', '0')
    .option('-R, --local_register <0|1>', 'register the buffers', '0')
    .option('-M, --memory <0|1>', 'report resident memory', '0')
    .option('-u, --unalign <elements>', 'offset the buffers', '0')
    .option('-I, --per_iter_timing <0|1>', 'add statistics of single iterations', '0')
    .option('-K, --per_iter_skip <count>', 'iterations left out of those statistics', '0')
    .option('-J, --output_file <file.json>', 'also write the results as JSON')
    .option('--report <file.html>', 'also write a page of charts')
    .option('--overlay <file.json...>', 'earlier results to add to those, from -J here or in nccl-tests')
    .addHelpText('after', HELP)
    .action(async (collective: string | undefined, { overlay: files = [], ...flags }: Flags) => {
      const { report } = flags as { report?: string };
      if (report === undefined && files.length > 0) command.error('error: --overlay needs --report');
      if (report?.endsWith('.html') === false) command.error('error: --report takes a name that ends in .html');
      if (collective === undefined && files.length === 0)
        command.error("error: missing required argument 'collective'");
      const overlay = files.flatMap(readSeries);
      if (collective === undefined) return writePage(report as string, overlay);
      const [{ parseOptions }, { start }] = await Promise.all([import('./options.js'), import('./start.js')]);
      process.exitCode = await start(parseOptions(collective, flags, program.version(), overlay));
    });
  for (const flag of ABSENT_FLAGS) {
    const option = new Option(`${flag} <value>`).hideHelp();
    const message = `error: ${option.short} (${option.long}) has no counterpart in tsccl; leave it out`;
    command.addOption(option.argParser(() => command.error(message)));
  }
}
