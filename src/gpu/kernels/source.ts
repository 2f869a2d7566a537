// The text that NVRTC or hipRTC compiles. It includes no header, and assumes nothing of the width of a warp.
import { ARITHMETIC, OPERATOR_IDS } from './arithmetic.js';
import { BULK, BULK_TYPES } from './bulk.js';
import { FUSED } from './fused.js';
import * as layout from './layout.js';
import { LINKED } from './linked.js';
import { LINKS } from './links.js';
import { MOVING } from './moving.js';

const CONSTANTS = Object.entries({ ...layout, Operator: OPERATOR_IDS }).flatMap(([group, members]) =>
  Object.entries(members)
    .filter(([, value]) => typeof value === 'number')
    .map(([name, value]) => `constexpr int ${group}_${name} = ${value};`),
);

const PRELUDE = /* cuda */ `
typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32; typedef unsigned long long u64;

#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
/** Shares a loop among the threads of a block. */
#define EACH(i, count) ROLLED for (int i = threadIdx.x; i < (count); i += blockDim.x)

/** This block's arguments. */
__shared__ double given[Limit_Cells];

/** In nanoseconds. */
INLINE u64 now() {
#ifdef __HIPCC_RTC__
  return wall_clock64() * 10;
#else
  u64 time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
#endif
}
`;

/** This kernel runs every kind of job, in one place: each further one would have all the arithmetic compiled again. */
const ENTRY = /* cuda */ `
struct Arguments { double cells[Limit_Cells]; };

extern "C" __global__ void __launch_bounds__(Limit_Threads, 2) tsccl(const Arguments all) {
  const bool fused = all.cells[Launch_Tasks] < 0;
  const double *table = (const double *)(u64)(fused ? 0 : all.cells[Launch_Tasks]);
  const int first = fused ? 0 : Launch_Size + blockIdx.y * Task_Size;
  EACH(i, fused ? Fused_Size + (int)all.cells[Fused_Ranks] * Buffers_Size : Task_Size) {
    given[i] = table ? table[first + i] : all.cells[first + i];
  }
  __syncthreads();
  if (!fused) openLinks();

  // A row of a fused grid does every gridDim.y-th move, in order. A row of a linked one does one task.
  u32 item = fused ? blockIdx.y : (u32)given[Task_First];
  bool going = true;
  ROLLED for (; item < (u32)given[fused ? Fused_Moves : Task_End]; item += fused ? gridDim.y : 1) {
    bool awkward;
    if (fused) awkward = bindMove(item);
    else {
      const Chunk chunk(item);
      if (!chunk.exists()) continue;
      going = chunk.receive();
      if (!going) break;
      awkward = chunk.bind();
    }
    runJob(!__syncthreads_or(awkward));
    __syncthreads();
    if (!fused) Chunk(item).send();
  }
  if (!fused && !(going && awaitLoans()) && threadIdx.x == 0) giveUp(stepOf(item));

  if (threadIdx.x > 0) return;
  __threadfence();
  const u32 others = gridDim.x * gridDim.y - 1;
  if (others > 0 && atomicInc((u32 *)(u64)all.cells[Launch_Ticket], others) != others) return;
  *(volatile u32 *)(u64)all.cells[Launch_Done] = (u64)all.cells[Launch_Value];
}
`;

export const KERNEL_NAMES = ['tsccl', ...['copy', 'spread', ...BULK_TYPES].map((name) => `bulk_${name}`)];

export const SOURCE = [...CONSTANTS, PRELUDE, ARITHMETIC, MOVING, FUSED, LINKS, LINKED, ENTRY, BULK].join('\n');
