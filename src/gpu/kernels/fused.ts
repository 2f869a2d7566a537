// A collective whose ranks are all in one launch. Nothing has to be sent or waited for.

export const FUSED = /* cuda */ `
/** Makes a job of this block's part of a move. */
INLINE bool bindMove(int index) {
  const i64 *work = (const i64 *)(u64)given[Fused_Program];
  const i64 *move = work + Work_Size + index * (int)given[Fused_Stride];
  const u64 count = move[Move_Count], width = work[Work_Width];
  const int sources = move[Move_Sources], targets = move[Move_Targets];
  const u64 part = given[Fused_Part], start = part * blockIdx.x;

  bool awkward = false;
  // The operands are read beside their number, not after it.
  EACH(i, ((int)given[Fused_Stride] - Move_Operands) / 2) {
    const i64 *operand = move + Move_Operands + 2 * i;
    const double *buffers = given + Fused_Size + operand[0] * Buffers_Size;
    const u64 address = (u64)buffers[i < sources ? Buffers_Input : Buffers_Output] + operand[1] + start * width;
    if (i < sources) awkward |= setSource(i, address, buffers[Buffers_Scale]);
    else if (i < sources + targets) awkward |= setTarget(i - sources, address);
  }
  if (threadIdx.x == 0) {
    describe(work);
    job.count = part == 0 || count - start < part ? count - start : part;
    if (part == 0) job.lane = blockIdx.x * blockDim.x, job.lanes = gridDim.x * blockDim.x;
    job.sources = sources;
    job.targets = start < count ? targets : 0;
    job.reduces = move[Move_Reduces];
    job.fromPartial = job.toPartial = false;
  }
  return awkward;
}
`;
