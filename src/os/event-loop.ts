import koffi from 'koffi';
import { bind, bufferAt } from './libc.js';
import { runtime } from './runtime.js';

/** The public start of a uv_loop_t, in 32-bit words: how many handles and requests keep it alive. */
const [ACTIVE_HANDLES, ACTIVE_REQUESTS, WORDS] = [2, 8, 9];

let loop: Uint32Array | undefined;

function findLoop(): Uint32Array {
  const address = new BigUint64Array(1);
  bind<[unknown, BigUint64Array]>('int napi_get_uv_event_loop(void *, void *)')(koffi.node.env, address);
  return new Uint32Array(bufferAt(Number(address[0]), WORDS * 4));
}

/** Node's handler for diagnostic reports runs none of the program's code. `node --test` turns it on from Node 24. */
function isAwaitedSignal(event: string | symbol): boolean {
  if (!/^SIG(?!WINCH)/.test(String(event))) return false;
  const { reportOnSignal, signal } = process.report;
  return process.listenerCount(event) > (reportOnSignal && event === signal ? 1 : 0);
}

/**
 * From a timer's callback: whether nothing but that timer keeps this thread's event loop alive, and no signal is awaited. Node's own list of
 * resources leaves out the work in its thread pool, so libuv is asked too.
 */
export function hasOnlyThisTimer(): boolean {
  if (runtime !== 'node') return false;
  if (process.eventNames().some(isAwaitedSignal)) return false;
  loop ??= findLoop();
  const scheduled = process.getActiveResourcesInfo().filter((name) => name === 'Timeout' || name === 'Immediate');
  // All timers share one handle, which is stopped while they run.
  return scheduled.length === 1 && loop[ACTIVE_HANDLES] === 0 && loop[ACTIVE_REQUESTS] === 0;
}
