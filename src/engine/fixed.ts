// What the engine keeps at fixed places in the window. One thread drives it at a time, so one of each is enough.

/** i32 indexes. */
export const enum Fixed {
  Owner = 16,
  /** Counts the times that the engine was offered to the progress thread. */
  Offers,
  /** What the progress thread is doing, if not working. */
  Resting,
  /** The number of endpoints whose ranks outnumber their cores. */
  Crowded,
  /** And of those that outnumber their processor quota, which even yielding would use up. */
  Rationed,
  /** 1 while a helper thread is waiting to be started by the progress thread. */
  Errand,
  /** Stacks of operations: from the caller to the engine, and back. */
  Submitted,
  Completed,
  /** 1 while a report of completed operations is on its way to the caller. */
  Reported,
  /** The list of operations that wait for no other. */
  FirstActive,
  LastActive,
  /** The number of sockets to poll. */
  Watched,
  /** The record of this thread as a neighbour. */
  Self,
}

/** The record of an operation that runs at once, without queueing. */
export const enum Direct {
  Record = 8192,
  Cells = (1 << 17) - Record,
}

/** The executor's working space. */
export const enum Scratch {
  /** The address of the iovecs of one send. */
  Parts = 2048,
  /** The address of a kernel's table of operands. */
  Table = 4096,
  /** The address of the tiles through which data outside the window reaches the kernels. */
  Tiles = 2 << 20,
  TileBytes = 65536,
  Stride = TileBytes + 192,
  /** Records with a cell for each operand of a step. They start at different places in a page, to share the cache. */
  Operands = (1 << 17) + 64,
  Twins = Operands + 8192 + 64,
  Locations = Twins + 8192 + 64,
  /** A few cells for each operand that is scattered over a peer's heap. */
  Loans = Locations + 8192 + 64,
  /** The address of the pollfds that a sleeping thread waits on: the bell, and then so many sockets. */
  Polls = 3 << 19,
  MaxWatched = 65535,
}

export const enum Outcome {
  Waiting,
  Moved,
  Finished,
}
