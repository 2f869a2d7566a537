/** Byte offsets in a neighbour's status page. */
export const enum Status {
  Asleep = 0,
  Core = 4,
  /** Float64s: when it last woke while waiting, by `Date.now()`, and its id. */
  Pulse = 64,
  Id = 128,
  /** An int64: where it has mapped its lifeline. */
  LifelinePage = 136,
  /** Text that is equal for the threads of one process. */
  Process = 160,
  Lifeline = 256,
  Waits = 1024,
  Bytes = 65536,
}
