// The links between ranks' kernels. Each block is a channel, and exchanges messages with the same channel of its peers.
// A message is written into the receiver's window, so that all waiting is on local memory.

export const LINKS = /* cuda */ `
/** A peer that was already using this rank's arrays when a kernel gave up gets this long to leave them, in ns. */
constexpr u64 LINGER = 100000000;

struct Link { u32 sent, received, consumed, lent; };

__shared__ i64 program[Limit_ProgramCells];
__shared__ Link links[Limit_Ranks];
/** Why this block cannot go on, and the peer whose message does not match. */
__shared__ int cause, stranger;

INLINE u64 windowOf(int rank) { return program[Linked_Windows + rank]; }
INLINE volatile u32 *wordOf(int rank, int offset) { return (volatile u32 *)(windowOf(rank) + offset); }
INLINE int channel() { return (int)program[Linked_Channel] + blockIdx.x; }
INLINE bool isDead() { return *wordOf(program[Linked_Rank], Window_Dead); }

INLINE volatile Link *linkOf(int owner, int peer) {
  return (volatile Link *)(windowOf(owner) + Window_Links) + channel() * Limit_Ranks + peer;
}

/** The mailbox or the slot of a message. */
INLINE u64 placeOf(int area, int from, int to, u32 message) {
  const u32 index = (channel() * (int)program[Linked_Ranks] + from) * Limit_Depth + message % Limit_Depth;
  return windowOf(to) + program[area] + (u64)index * (u32)program[area + 1];
}

INLINE void fence() {
  if (program[Linked_Apart]) __threadfence_system();
  else __threadfence();
}

INLINE void openLinks() {
  const volatile Link *stored = (const volatile Link *)(u64)given[Task_Links] + blockIdx.x * Limit_Ranks;
  EACH(peer, Limit_Ranks) links[peer] = { stored[peer].sent, stored[peer].received, stored[peer].consumed, 0 };
  EACH(i, (int)given[Task_Cells]) program[i] = ((const i64 *)(u64)given[Task_Program])[i];
  if (threadIdx.x == 0) cause = Cause_Stopped;
  __syncthreads();
  if (threadIdx.x == 0) describe(program);
}

/** Every wait ends when a peer gives up, the host says stop, or time is up. The host's word is far away. */
template <class Ready> INLINE bool waitUntil(Ready ready) {
  u64 since = 0;
  ROLLED for (u32 polls = 1; !ready(); polls++) {
    if (polls % 64 != 0) continue;
    if (isDead() || *(volatile int *)&cause != Cause_Stopped) return false;
    if (polls % 1024 != 0) continue;
    if (*(volatile u32 *)program[Linked_Stop]) return false;
    const u32 withdrawn = program[Linked_Withdrawn] ? *(volatile u32 *)program[Linked_Withdrawn] : 0;
    if (withdrawn && (int)((u32)(u64)given[Task_Ordinal] - withdrawn) >= 0) cause = Cause_Withdrawn;
    if (since == 0) since = now();
    if (now() - since > given[Task_Timeout] * 1e6) cause = Cause_Timeout;
  }
  return true;
}

INLINE volatile u64 *cellsFrom(int peer) {
  return (volatile u64 *)placeOf(Linked_Boxes, peer, program[Linked_Rank], links[peer].received);
}

/** Each word of a message is stored together with the message's number, which says that it has come. */
INLINE bool receiveWord(int peer, int index, u32 &word) {
  const volatile u64 *cell = cellsFrom(peer) + index;
  const u32 number = links[peer].received + 1;
  u64 both;
  const bool came = waitUntil([&] { return (u32)((both = *cell) >> 32) == number; });
  word = both;
  return came;
}

INLINE void sendWord(int peer, int index, u32 word) {
  const u32 sent = links[peer].sent;
  ((volatile u64 *)placeOf(Linked_Boxes, program[Linked_Rank], peer, sent))[index] = (u64)(sent + 1) << 32 | word;
}

/** Waits until the peer has at most so many of this rank's messages left to consume. */
INLINE bool awaitConsumed(int peer, u32 left) {
  Link &link = links[peer];
  if (link.sent - link.consumed <= left) return true;
  const volatile Link *stored = linkOf(program[Linked_Rank], peer);
  return waitUntil([&] { return link.sent - (link.consumed = stored->consumed) <= left; });
}

/** Whether the peers have finished with this rank's arrays. */
INLINE bool awaitLoans() {
  bool failed = false;
  EACH(peer, Limit_Ranks) failed = failed || (links[peer].lent && !awaitConsumed(peer, 0));
  return !__syncthreads_or(failed);
}

INLINE u32 checkedWord(const i64 *step, int word) {
  if (word == Header_Turn) return (u64)given[Task_Turn];
  if (word == Header_Signature) return program[Linked_Signature];
  if (word == Header_Shape) return (i64)given[Task_Shape];
  return step[Step_Count] >> (word == Header_Count ? 0 : 32);
}

/** One thread tells the host why its block has stopped, and stops every rank's kernels. */
INLINE void giveUp(const i64 *step) {
  if (cause == Cause_Withdrawn) return;
  volatile u32 *report = (volatile u32 *)program[Linked_Report];
  if (cause != Cause_Stopped && atomicExch((u32 *)wordOf(program[Linked_Rank], Window_Reporting), 1u) == 0) {
    ROLLED for (int word = 0; cause == Cause_Mismatch && word < Header_Checked; word++) {
      report[Report_Peer] = stranger;
      report[Report_Sent + word] = cellsFrom(stranger)[word];
      report[Report_Expected + word] = checkedWord(step, word);
    }
    __threadfence_system();
    report[Report_Cause] = cause;
    __threadfence_system();
  }
  report[Report_Failed] = 1;
  bool lent = false;
  ROLLED for (int rank = 0; rank < program[Linked_Ranks]; rank++) {
    *wordOf(rank, Window_Dead) = 1;
    lent |= links[rank].lent;
  }
  __threadfence_system();
  for (const u64 since = now(); lent && now() - since < LINGER;) {}
}
`;
