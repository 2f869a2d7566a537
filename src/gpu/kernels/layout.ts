// The numbers that the host and the kernels share. The kernels get each `Enum.Member` as `Enum_Member`.
// biome-ignore-all lint/style/useLiteralEnumMembers: one layout goes on where another ends, and tsc works that out.

export enum Limit {
  /** The most ranks that kernels join. */
  Ranks = 32,
  Threads = 512,
  /** The messages that may be on their way along one link. */
  Depth = 4,
  /** A block's room for the data of a step's LL messages. */
  InboxBytes = 18432,
  /** Enough for the longest plan of that many ranks. */
  ProgramCells = 1216,
  /** The float64 cells of a launch's arguments. */
  Cells = 112,
  BulkCells = 500,
  BulkThreads = 128,
}

/** The kernel that copies to many targets. */
export enum Spread {
  /** A block copies so many. */
  Vectors = 512,
  /** So many share a stretch of the source through the cache. */
  Blocks = 256,
}

/** The first arguments of every launch. */
export enum Launch {
  /** The last block to end stores `Value` at this address on the host. Blocks count themselves at `Ticket`. */
  Done,
  Value,
  Ticket,
  /** -1 for a fused launch. Otherwise 0, or the address of a copy of arguments that are too long to be passed. */
  Tasks,
  Size,
}

/** A program is 64-bit integers in device memory, and starts by saying what its reductions do. */
export enum Work {
  Type,
  Operator,
  Width,
  /** The bits of the result of reducing nothing. */
  Identity,
  Size,
}

/** The arguments of a fused launch, after which come the `Buffers` of each rank. */
export enum Fused {
  Program = Launch.Size,
  Moves,
  /** The cells of each move in the program. */
  Stride,
  /** The elements of each move that one block has, or 0 if a row's blocks sweep through it side by side. */
  Part,
  Ranks,
  Size,
}

export enum Buffers {
  Input,
  Output,
  /** NaN for none. */
  Scale,
  Size,
}

/** A fused move. A rank and an offset in bytes follow for each source, and then for each target. */
export enum Move {
  Count,
  Reduces,
  Sources,
  Targets,
  Operands,
}

/** The 64-bit arguments of a bulk kernel. For each move follow its vectors, then its sources' and targets' addresses. */
export enum Bulk {
  Sources,
  Targets,
  /** For a mean; otherwise 0. */
  Divisor,
  Size,
}

/** The arguments of a linked launch are tasks: each is one rank's part in one operation. */
export enum Task {
  Program = Buffers.Size,
  Cells,
  /** The address of the task's first channel in its own window. */
  Links,
  Turn,
  Shape,
  /** Its number in its lane, from 1. */
  Ordinal,
  /** In milliseconds. */
  Timeout,
  /** Item `round × steps + step` is one chunk of a step for each block. The launch runs this range of them. */
  First,
  End,
  Size,
}

/** A linked program. The address of each rank's window follows, then the steps, then their operands. */
export enum Linked {
  Signature = Work.Size,
  PartialWidth,
  Rank,
  Ranks,
  Steps,
  /** The ranks are on several devices. */
  Apart,
  /** Addresses on the host: the word that stops every kernel, and this rank's `Report`. */
  Stop,
  Report,
  /** For a receive, that of a word which holds 0, or the first `Ordinal` to be withdrawn. Otherwise 0. */
  Withdrawn,
  /** Block 0 uses this channel, and there are so many. */
  Channel,
  Channels,
  /** Where mailboxes and slots start in a window, and the bytes of one. */
  Boxes,
  BoxBytes,
  Slots,
  SlotBytes,
  Windows,
}

export enum Step {
  Count,
  /** In round `r`, the step's block `b` works on chunk `r × Blocks + b`. Its blocks count round from `FirstBlock`. */
  Chunk,
  Blocks,
  FirstBlock,
  Via,
  Input,
  Output,
  AnswerAt,
  Reduces,
  FromPartial,
  ToPartial,
  Sources,
  /** The targets besides this rank's output, and whether that is one. */
  Peers,
  Keeps,
  Operands,
  Size,
}

/** How a step's data travels. */
export enum Via {
  /** Through a slot in the receiver's window. */
  Slot,
  /** In the mailbox, each word beside a flag of its own, so that no fence is needed. */
  LL,
  /** Not at all: the receiver reads the sender's input, and writes its answer into the sender's output. */
  Loan,
}

/** The 32-bit words that start a message. The receiver checks those before `Checked`. */
export enum Header {
  Turn,
  Signature,
  Shape,
  Count,
  Checked = Count + 2,
  Scale = 6,
  Address = 8,
  Reply = 10,
  Size = 12,
}

/** A window is the device memory in which a rank receives. Its byte offsets: */
export enum Window {
  /** Some kernel of the communicator has given up. */
  Dead = 0,
  /** One has taken the right to fill in the report. */
  Reporting = 4,
  /** For each channel and peer: the messages sent, received, and consumed by the peer. */
  Links = 256,
  LinkBytes = 16,
}

/** The 32-bit words in which a rank's kernels tell the host why they gave up. */
export enum Report {
  Failed,
  Cause,
  /** For a mismatch: the sender, and the checked words that came and that were expected. */
  Peer,
  Sent,
  Expected = Sent + Header.Checked,
  Size = 16,
}

export enum Cause {
  /** It was told to. */
  Stopped,
  Mismatch,
  Timeout,
  /** It is a receive that is no longer wanted, which stops nothing else. */
  Withdrawn,
}
