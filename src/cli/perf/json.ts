import { writeFileSync } from 'node:fs';
import { CollectiveError } from '../../errors/collective-error.js';
import type { Options } from './options.js';
import type { Member, Report } from './results.js';

/** Creates `name`, or if that exists the first of `name.0`, `name.1`, ... that does not. */
function create(name: string): string {
  for (let attempt = -1; ; attempt++) {
    const path = attempt < 0 ? name : `${name}.${attempt}`;
    try {
      writeFileSync(path, '', { flag: 'wx' });
      return path;
    } catch (cause) {
      const { code, message } = cause as NodeJS.ErrnoException;
      if (code === 'EEXIST') continue;
      throw new CollectiveError('InvalidArgument', `\`--output_file\` cannot be written: ${message}`, { cause });
    }
  }
}

/** A report in nccl-tests' JSON. It is saved after every row, so that a run which is stopped keeps what it measured. */
export function openJson(name: string, options: Options, members: readonly Member[]): Report {
  const path = create(name);
  const results: object[] = [];
  const document = {
    version: 3,
    start_time: new Date().toISOString(),
    args: options.args,
    tsccl_version: options.version,
    config: {
      collective: options.collective,
      buffers: options.gpus > 0 ? 'device' : options.buffers,
      form: options.form,
      nthreads: options.threads ? members.length / (options.gpus || 1) : 1,
      ngpus: options.gpus,
      minimum_bytes: options.minBytes,
      maximum_bytes: options.maxBytes,
      ...(options.stepFactor > 1 ? { step_factor: options.stepFactor } : { step_bytes: options.stepBytes }),
      warmup_iters: options.warmUp,
      iterations: options.iterations,
      aggregated_iterations: options.aggregate,
      validation: options.checks,
      blocking_collectives: options.blocking,
      per_iter_timing: options.perIteration,
      per_iter_skip: options.skip,
      devices: members,
    },
    results,
  };
  const save = (ending?: object) => writeFileSync(path, `${JSON.stringify({ ...document, ...ending })}\n`);
  save();
  return {
    row(row) {
      results.push(row);
      save();
    },
    end: (outcome) => save({ ...outcome, end_time: new Date().toISOString() }),
  };
}
