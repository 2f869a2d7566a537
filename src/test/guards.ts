/** Something to be released at the end of a test. Disposing of it releases it earlier. */
export interface Guard extends AsyncDisposable {
  /** Gives up the release. */
  dismiss(): void;
}

/** Releases that run once each, in reverse order. */
export class Guards {
  readonly #held = new Set<Guard>();

  add(release: () => unknown): Guard {
    const guard: Guard = {
      dismiss: () => void this.#held.delete(guard),
      [Symbol.asyncDispose]: async () => {
        if (this.#held.delete(guard)) await release();
      },
    };
    this.#held.add(guard);
    return guard;
  }

  /** Runs every release, even after one has failed, and then throws the first failure. */
  async release(): Promise<void> {
    const errors: unknown[] = [];
    while (this.#held.size > 0) {
      for (const guard of [...this.#held].reverse()) {
        try {
          await guard[Symbol.asyncDispose]();
        } catch (error) {
          errors.push(error);
        }
      }
    }
    if (errors.length > 0) throw errors[0];
  }
}
