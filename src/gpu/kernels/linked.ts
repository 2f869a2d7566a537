// One rank's steps, a chunk at a time: receive, make a job of what has come, and send.

export const LINKED = /* cuda */ `
/** The words of the messages that a step has received, and then the data of one that it sends by LL. */
__shared__ Vector inbox[(Limit_InboxBytes + Limit_Ranks * Header_Size * 4) / 16];

constexpr u64 NO_SCALE = ~0ull;

INLINE const i64 *stepOf(u32 item) {
  return program + Linked_Windows + program[Linked_Ranks] + item % (u32)program[Linked_Steps] * Step_Size;
}

/** This block's part of an item. Making one again is cheaper than keeping it in registers while the job runs. */
struct Chunk {
  const i64 *step, *from, *to;
  u64 start, count;
  int block, via, sources, peers;

  INLINE explicit Chunk(u32 item) : step(stepOf(item)) {
    via = step[Step_Via];
    sources = step[Step_Sources];
    peers = step[Step_Peers];
    from = program + step[Step_Operands];
    to = from + sources;
    block = blockIdx.x - (int)step[Step_FirstBlock];
    if (block < 0) block += program[Linked_Channels];
    const u64 size = step[Step_Chunk];
    start = (item / (u32)program[Linked_Steps] * (u32)step[Step_Blocks] + block) * size;
    count = step[Step_Count] - start < size ? step[Step_Count] - start : size;
  }

  /** Even an empty step has a first chunk, so the rank hears from everyone that the step names. */
  INLINE bool exists() const { return blockIdx.x < program[Linked_Channels] && block < step[Step_Blocks] && (start == 0 || start < step[Step_Count]); }
  INLINE bool lends() const { return via == Via_Loan && step[Step_Reduces] == 0; }
  INLINE u64 at(int buffer, int offset) const { return (u64)given[buffer] + (step[offset] + start) * program[Work_Width]; }

  INLINE int words(int partial) const {
    return Header_Size + (via == Via_LL ? ((u32)count * (u32)program[step[partial] ? Linked_PartialWidth : Work_Width] + 3) / 4 : 0);
  }
  INLINE u32 *message(int source) const { return (u32 *)inbox + source * ((words(Step_FromPartial) + 3) & ~3); }
  INLINE u64 field(int source, int word) const { return *(const u64 *)(message(source) + word); }

  /** Waits for a message from each source, and for room at each target. */
  INLINE bool receive() const {
    const int length = words(Step_FromPartial);
    bool failed = false;
    EACH(i, sources * length) {
      const int source = i / length, index = i % length, peer = from[source];
      if (peer < 0 || failed) continue;
      u32 word;
      failed = !receiveWord(peer, index, word);
      message(source)[index] = word;
      if (!failed && index < Header_Checked && word != checkedWord(step, index)) {
        stranger = peer;
        cause = Cause_Mismatch;
        failed = true;
      }
      if (failed || via == Via_LL || index > 0) continue;
      fence();
      // A lender that has given up may have let go of its arrays.
      failed = via == Via_Loan && isDead();
    }
    EACH(target, peers) failed = failed || !awaitConsumed(to[target], Limit_Depth - 1);
    return !__syncthreads_or(failed);
  }

  INLINE bool bind() const {
    const int rank = program[Linked_Rank], copies = lends() ? 0 : via == Via_LL && peers > 0 ? 1 : peers;
    bool awkward = false;
    EACH(i, sources) {
      const int peer = from[i];
      u64 address = at(Buffers_Input, Step_Input);
      if (peer >= 0 && via == Via_Slot) address = placeOf(Linked_Slots, peer, rank, links[peer].received);
      else if (peer >= 0) address = via == Via_LL ? (u64)(message(i) + Header_Size) : field(i, Header_Address);
      const u64 scale = peer < 0 ? cast<u64>(given[Buffers_Scale]) : field(i, Header_Scale);
      awkward |= setSource(i, address, cast<double>(step[Step_Reduces] ? scale : NO_SCALE));
    }
    EACH(i, copies + step[Step_Keeps]) {
      u64 address = at(Buffers_Output, Step_Output);
      // Only a reduction over all ranks, in their order, answers loans.
      if (i < copies && via == Via_Loan) address = field(to[i], Header_Reply);
      else if (i < copies) address = via == Via_LL ? (u64)message(sources) : placeOf(Linked_Slots, rank, to[i], links[to[i]].sent);
      awkward |= setTarget(i, address);
    }
    if (threadIdx.x == 0) {
      const bool delivered = lends() && sources == 1 && from[0] >= 0 && field(0, Header_Address) == 0;
      job.count = count;
      job.sources = sources;
      job.targets = count == 0 || delivered ? 0 : copies + step[Step_Keeps];
      job.reduces = step[Step_Reduces];
      job.fromPartial = step[Step_FromPartial];
      job.toPartial = step[Step_ToPartial];
    }
    return awkward;
  }

  INLINE u32 wordToSend(int index) const {
    if (index >= Header_Size) return message(sources)[index - Header_Size];
    if (index < Header_Checked) return checkedWord(step, index);
    // Input travels as it is, and whoever reduces it applies its owner's scale.
    u64 wide = step[Step_Reduces] ? NO_SCALE : cast<u64>(given[Buffers_Scale]);
    if (index >= Header_Reply) wide = at(Buffers_Output, Step_AnswerAt);
    else if (index >= Header_Address) wide = lends() ? at(Buffers_Input, Step_Input) : 0;
    return wide >> (index % 2 * 32);
  }

  INLINE void send() const {
    const int rank = program[Linked_Rank], length = words(Step_ToPartial);
    if (via != Via_LL && !lends() && threadIdx.x < peers * length) fence();
    EACH(i, peers * length) sendWord(to[i / length], i % length, wordToSend(i % length));
    __syncthreads();
    EACH(i, sources + peers) {
      const int peer = from[i];
      if (i >= sources) {
        linkOf(rank, peer)->sent = ++links[peer].sent;
        links[peer].lent |= lends();
      } else if (peer >= 0) {
        const u32 received = ++links[peer].received;
        linkOf(peer, rank)->consumed = received;
        linkOf(rank, peer)->received = received;
      }
    }
    __syncthreads();
  }
};
`;
