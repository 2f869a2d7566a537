// An operation in flight is one record: these cells, its steps, and then any tables. Being plain numbers in shared
// memory, it can stop anywhere and go on in the other thread.

export const enum Op {
  // Set by lowering, except that the planner sets `Count`, and each call `Shape`.
  Signature,
  Shape,
  Count,
  Kernel,
  /** Bytes of an element, and of its accumulator. */
  Width,
  PartialWidth,
  /** Elements in a chunk. */
  Chunk,
  /** The most bytes that travel inside a mailbox. */
  InlineBytes,
  /** Each round gives every step one chunk, if it has one left. */
  Rounds,
  /** Where the steps end, from the start of the record. */
  End,
  /** If the plan is an exchange, where the steps that send end; otherwise 0. */
  Middle,
  /** The chunks rotate through this many channels. */
  Channels,

  // Set for the communicator.
  Fabric,
  /** The link to rank 0 on the first channel. */
  Links,
  /** 1 if any of its links is a socket. */
  Remote,
  /** Where this rank notes how long collectives take, or 0. */
  Timings,
  /** The record of its trace source, or 0; and for that, its algorithm or lane, and its size. */
  Trace,
  Label,
  Bytes,

  // Set for each call.
  /** Collectives count from 1; sends and receives have 0. */
  Turn,
  Input,
  Output,
  /** Where peers find the arrays in this thread's heap, or -1. A list has 0 if they find all of its arrays. */
  InputHeap,
  OutputHeap,
  /** The elements that the output holds, if its length is only known on arrival; -1 to allocate it then. */
  Capacity,
  /** NaN for none. */
  Scale,
  /** For a mirror of device arrays, the address in the process of its {@link Gate}; otherwise 0. */
  Gate,
  /** For a list of arrays, the number of {@link Piece}s after the steps. */
  PieceCount,

  // Progress.
  State,
  StartedAt,
  /** 1 if the trace had no room for its start. */
  Unnoted,
  Round,
  /** The next step, from the start of the record. */
  Cursor,
  /** 1 once a peer has been told to read this rank's own arrays. */
  Lends,
  /** The first link on which it has messages that the socket has yet to take. */
  Backlog,
  /** Why it cannot go on, for the calling thread to report: a {@link Fault}, and the rank and count concerned. */
  Fault,
  FaultPeer,
  FaultBox,
  FaultCount,

  // Scheduling.
  /** Unique to the operation, and 0 once it has finished. */
  Serial,
  Next,
  /** The first of the operations that wait for this one. */
  Waiters,
  /** The pairs of record and serial that this one has yet to wait for. */
  After,
  AfterEnd,

  Steps,
}

export const enum State {
  New,
  /** Nothing has been sent or received. */
  Entered,
  Moving,
  /** Cancelled or failed: it finishes without doing anything more. */
  Void,
}

export const enum Fault {
  None,
  /** The message in `FaultBox` belongs to another call. */
  Mismatch,
  /** The output would need `FaultCount` elements. */
  Overflow,
  /** A system call failed. */
  System,
  /** What came on a socket is not a frame. */
  Garbled,
}

/** Cells of a step. Its sources follow, and then its targets. */
export const enum Do {
  Count,
  /** In round `r` the step works on chunk `r - Lag`. */
  Lag,
  Flags,
  Input,
  Output,
  AnswerAt,
  Reduces,
  /** How many of the first sources are accumulators. */
  Partials,
  Sources,
  Targets,
  Operands,
}

export const enum Flag {
  /** Peers get accumulators. */
  ToPartial = 2,
  /** Offer the peer this rank's output for its answer; */
  OffersOutput = 4,
  /** failing that, the slot that the message is staged in. */
  OffersSlot = 8,
  Answers = 16,
  Overwritten = 32,
  /** Peers may read the data where it lies. */
  Lends = 64,
  /** Not a transfer: learn the lengths of the steps that follow from their first messages. */
  Measures = 128,
  /** Not a transfer: choose the sender for the steps that follow. */
  Chooses = 256,
}

/** The byte offsets of two 32-bit counts of rounds. */
export const enum Gate {
  /** Those whose input a device's stream has copied out, and those whose output it may copy back. */
  Ready = 0,
  Done = 4,
  All = 1 << 30,
}

/** Cells of one array of a list. */
export const enum Piece {
  /** The elements in the list up to the end of this array. */
  End,
  /** The addresses at which element 0 of the list would lie, and its offsets in this thread's heap. */
  Input,
  Output,
  InputHeap,
  OutputHeap,
  Size,
}
