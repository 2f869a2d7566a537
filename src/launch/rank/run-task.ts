import Module from 'node:module';
import { pathToFileURL } from 'node:url';
import { CollectiveError } from '../../errors/collective-error.js';
import { invalid } from '../../errors/invalid.js';
import type { Report, Task } from '../protocol.js';
import { reports } from '../tell.js';
import { describeThrown } from '../thrown.js';
import { locateSyntaxError } from './syntax-error.js';

type Send = (report: Report) => void;

/** Runs this rank's task. `send` has delivered a report by the time it returns. */
export async function runTask(task: Task, send: Send): Promise<void> {
  // The launcher prints the job's first error. Left to Node, every rank would print its own.
  const fail = (error: unknown) => {
    locateSyntaxError(error);
    send({ kind: 'threw', thrown: describeThrown(error) });
    process.exit(1);
  };
  process.on('uncaughtExceptionMonitor', (error) => {
    if (process.listenerCount('uncaughtException') === 0 && !process.hasUncaughtExceptionCaptureCallback()) fail(error);
  });

  reports.subscribe((report) => send(report as Report));

  process.argv.splice(1, Infinity, task.file, ...(task.kind === 'script' ? task.args : []));
  const typescript = /\.[cm]?tsx?$/.test(task.file);
  const main = typescript ? (await import('./typescript.js')).enableTypeScript(task.file) : task.file;
  if (task.kind === 'script') process.nextTick(Module.runMain, main);
  else await callDefaultExport(task.file, task.args, send).catch(fail);
}

async function callDefaultExport(file: string, args: readonly unknown[], send: Send): Promise<never> {
  process.on('beforeExit', () => {
    throw new CollectiveError('InvalidUsage', `${file} awaits a promise that can never settle`);
  });
  const [{ default: body }, { init }] = await Promise.all([
    import(pathToFileURL(file).href),
    import('../../communicator/init.js'),
  ]);
  if (typeof body !== 'function') throw invalid('module', 'a module whose default export is a function', body);
  const comm = await init();
  const value = await body(comm, ...args);
  await comm.destroy();
  send({ kind: 'returned', value });
  process.exit();
}
