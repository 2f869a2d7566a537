// How the transports lay out memory. The executor is compiled against these numbers, so this file imports nothing.

/** A link joins this rank to one peer on one channel: a ring of mailboxes each way. Cells of its record: */
export const enum Link {
  /** The addresses of the two rings. */
  Out,
  In,
  MailboxBytes,
  /** Counts of messages. Only their low 32 bits travel. */
  Sent,
  Acked,
  Received,
  /** The peer reads this rank's own arrays until it has consumed this many messages. */
  Lent,
  /** 1 if each side may reach into the other's heap. */
  Direct,
  Neighbour,
  Pool,
  /** The record of its socket, or 0 if the peer shares memory. Such a link has only the outgoing ring. */
  Socket,
  Size,
}

/** Cells of a socket's record. */
export const enum Sock {
  /** The address of the word in which the network thread puts one more than the descriptor; see {@link Dial}. */
  Word,
  /** The poll events that it will never be ready for again. */
  Ended,
  /** Its place among the sockets to poll. */
  Poll,
  /** The bytes of the oldest waiting message that the kernel has taken. */
  Written,
  NextInBacklog,
  /** The number of messages known to have left the kernel, or -1 while that is awaited. */
  Checked,
  /** The address of what has been read ahead, and the offsets in that between which it is unread. */
  Buffer,
  Start,
  End,
  /** Where the data of a long frame goes if it cannot go straight to the output, and how much of it has come. */
  Landing,
  Landed,
  HasHeader,
  Head,
  Size = Head + 4,
}

/** A socket's word before it has a descriptor. */
export const enum Dial {
  None = 0,
  /** The peer may already be sending on it. */
  Arriving = -1,
}

export const enum Frame {
  /** The data of a frame up to this long is read along with its header, into a buffer of this many bytes. */
  Short = 32768,
  Ahead = Short + 64,
  /** A read goes beyond the frame that it is for only up to here. What it brings has to be moved before the next. */
  Batch = 2048,
}

export const enum Ring {
  Depth = 16,
  /** Messages whose data is in the mailbox are acknowledged this many at a time. */
  LazyAcks = 8,
  /** A ring starts with the reader's count, in lines of its own. */
  HeadBytes = 128,
}

/** Byte offsets in a mailbox, which holds one message: its data, or where to find that. */
export const enum Box {
  /** 32-bit words. */
  Flag = 0,
  /** How many messages the sender has consumed the other way, which saves reading its count. */
  Ack = 4,
  Turn = 8,
  Signature = 12,
  Shape = 16,
  Spare = 20,
  /** On a socket, in place of those two: the bytes of data, and 1 if the sender keeps those at `At`. */
  Bytes = Ack,
  Apart = Spare,
  /** A float64: the elements from this message to the end of its step. */
  Remaining = 24,
  Data = 32,
  /**
   * In place of data, a float64: an offset in staging if positive, `-1 - offset` in the sender's heap, 0 for in place, or
   * -Infinity for the places that `Runs` lists.
   */
  At = Data,
  /** Where the sender would like the answer, in the same form, or 0. */
  ReplyAt = 40,
  Runs = 48,
}

/** The byte offsets of the float64s for the part of a message that lies in one array of a list. */
export const enum Run {
  /** The elements of the message up to the end of this run. */
  End = 0,
  At = 8,
  ReplyAt = 16,
  Bytes = 24,
}

/** The data that shares the flag's cache line, and its pair of lines. */
export const enum Inline {
  LL = 32,
  LL128 = 96,
}

/**
 * A pool is a rank's staging slots for one channel, used in rotation. After these cells its record has an entry for
 * each slot: the number of readers, then a link and a count of messages for each.
 */
export const enum Pool {
  Offset,
  Stride,
  Slots,
  Next,
  EntryCells,
  Entries,
}

/** Cells of a neighbour's record. */
export const enum Near {
  /** The addresses of the flag that it sets before sleeping, and of one more than the core that it last waited on. */
  Asleep,
  Core,
  /** The address of the time at which it last woke while waiting. */
  Pulse,
  Bell,
  Heap,
  /** The start of its heap is mapped inside the window, */
  Address,
  Bytes,
  /** and outside it once an array lies beyond that: a cell for each length of 2^k bytes, 0 if not mapped. */
  Far,
  Size = Far + 48,
}

/** Cells of a fabric's record. Its links follow, channel by channel, and then its pools. */
export const enum Fab {
  Size,
  /** The addresses of the region's failure word, this rank's block in it, and its staging. */
  Failure,
  Member,
  Staging,
  /** The peer at which the next search for any sender starts. */
  NextSender,
  Links,
}

/** Byte offsets in a region's header. */
export const enum Header {
  /** 0, or one more than the rank whose verdict ended the communicator. */
  Failure = 0,
  Departures = 128,
  /** Three words for readers outside the job: the version of this layout, the number of blocks, and their spacing. */
  Legend = 192,
}

/** Byte offsets in a member's block, which only that member writes. */
export const enum Member {
  /** 1 while it writes into a peer's array. */
  Writing = 0,
  Left = 4,
  /** The last turn that it has finished, as a float64. */
  Finished = 8,
  /** Its last send or receive, as float64s: the signature, the count, the source and the target. */
  Message = 16,
  Calls = 128,
  Nameplate = 2816,
  Verdict = 4096,
}

/** How a member has left. One on this node that is killed says nothing, and only its lifeline tells. */
export const enum Left {
  No,
  Closed,
  Crashed,
  /** These are said of a rank on another node: its connections closed, it no longer listens, its host does not answer. */
  Vanished,
  Missing,
  Silent,
}

/** A member's ring of recent collectives, and the cells of one. */
export const enum Logged {
  Turn,
  Signature,
  Shape,
  /** For a refused call, how many in a row were refused. Needing no peer, those can run any distance ahead. */
  Count,
  /** The sum of the others, by which a reader knows an entry that is being rewritten. */
  Check,
  Size,
  Calls = 64,
}
