import { createRequire } from 'node:module';
import { isMainThread } from 'node:worker_threads';
import { runtime } from './runtime.js';

/** Node 20 has neither of the compilers that allocate code on other threads, Maglev and concurrent Sparkplug. */
let needed = isMainThread && runtime === 'node' && Number.parseInt(process.versions.node, 10) > 20;

function collectGarbage(): void {
  const require = createRequire(import.meta.url);
  require('node:v8').setFlagsFromString('--expose-gc');
  require('node:vm').runInNewContext('gc()');
}

/**
 * Keeps `process.exit()` and an uncaught error from hanging the process. Node joins V8's threads then, and a compiler
 * on one of them that finds the heap at its limit waits for the main thread to collect garbage. Collecting after the
 * last 'exit' listener leaves it room to finish. A process whose event loop runs out needs none of this.
 */
export function guardExit(): void {
  if (!needed) return;
  needed = false;
  process.once('uncaughtExceptionMonitor', () => process.on('exit', collectGarbage));
  const internals = process as unknown as { reallyExit(status: number): never };
  const { reallyExit } = internals;
  internals.reallyExit = (status) => {
    collectGarbage();
    return reallyExit.call(process, status);
  };
}
