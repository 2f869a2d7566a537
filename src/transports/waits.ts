/** An operation that is not moving. */
export interface Wait {
  /** The ids of its endpoint and its communicator. */
  readonly job: number;
  readonly comm: string;
  readonly rank: number;
  /** In words: the call, and whom it lacks. */
  readonly call: string;
  readonly on: string;
  /** The ranks that `on` names, as runs. */
  readonly lacks: readonly (readonly [number, number])[];
  /** Every rank whose doing could let it go on, as runs of their numbers in the endpoint. */
  readonly helpers: readonly (readonly [number, number])[];
  readonly message?: { readonly sends: boolean; readonly from: number | string; readonly to: number };
  /** When it started, by `Date.now()`. */
  readonly since: number;
}

/** What a thread is waiting for. */
export interface Waits {
  /** Changes with `waits` and `stuck`. */
  readonly serial: number;
  readonly waits: readonly Wait[];
  /** None of them can go on by itself; and `forGood` if the program can make no other call either. */
  readonly stuck?: 'forGood' | 'forNow';
  /** The deadlock that it finds itself in, and the last one for which it failed its calls. */
  readonly seen?: string;
  readonly failedIn?: string;
}
