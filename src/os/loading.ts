// koffi aborts the process if a thread is terminated while it binds functions, and exiting terminates every worker. So
// a thread says in a shared word when it is loading, and whoever would end it either forbids that or waits for it.

export const enum Boot {
  Idle,
  Loading,
  Forbidden,
}

/** Whether the thread may now be ended. If not, it is loading, and notifies the word when it has finished. */
export function forbidLoading(word: Int32Array): boolean {
  return Atomics.compareExchange(word, 0, Boot.Idle, Boot.Forbidden) !== Boot.Loading;
}

export async function loadUnlessForbidden<T>(word: Int32Array, load: () => Promise<T>): Promise<T | undefined> {
  if (Atomics.compareExchange(word, 0, Boot.Idle, Boot.Loading) !== Boot.Idle) return undefined;
  try {
    return await load();
  } finally {
    Atomics.store(word, 0, Boot.Idle);
    Atomics.notify(word, 0);
  }
}
