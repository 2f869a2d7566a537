// Long fused moves of the commonest kinds. Memory is at its quickest when short-lived blocks pass through it in order,
// so these kernels have nothing to set up: their arguments are the very addresses, and a thread moves one vector.
import { type DType, TYPE_NAMED } from '../../kernels/table.js';
import { arithmeticOf } from './arithmetic.js';

export const BULK_TYPES: readonly DType[] = ['float32', 'bfloat16', 'float16'];

const SUMS = BULK_TYPES.map((name) => `BULK(${name}, (sum<${arithmeticOf(TYPE_NAMED[name], 0)}>(all, row, i)))`);

export const BULK = /* cuda */ `
struct Addresses { u64 cells[Limit_BulkCells]; };

template <class T> INLINE Vector sum(const Addresses &all, int row, u64 i) {
  constexpr int lanes = 16 / sizeof(typename T::Element);
  union Elements { Vector vector; typename T::Element lane[lanes]; };
  const int sources = all.cells[Bulk_Sources];
  // Adding to -0 changes nothing, not even a zero.
  float total[lanes];
  UNROLL for (int k = 0; k < lanes; k++) total[k] = -0.0f;
  ROLLED for (int batch = 0; batch < sources; batch += 4) {
    Elements held[4] = {};
    UNROLL for (int k = 0; k < 4; k++) if (batch + k < sources) held[k].vector = ((const Vector *)all.cells[row + batch + k])[i];
    UNROLL for (int k = 0; k < 4; k++) if (batch + k < sources) fold<T, lanes>(total, held[k].lane, Operator_sum);
  }
  if (all.cells[Bulk_Divisor]) UNROLL for (int k = 0; k < lanes; k++) total[k] = T::divide(total[k], all.cells[Bulk_Divisor]);
  Elements result;
  UNROLL for (int k = 0; k < lanes; k++) result.lane[k] = T::finish(total[k]);
  return result.vector;
}

#define BULK(name, value) \\
  extern "C" __global__ void __launch_bounds__(Limit_BulkThreads) bulk_##name(const Addresses all) { \\
    const int sources = all.cells[Bulk_Sources], operands = sources + all.cells[Bulk_Targets]; \\
    const int row = Bulk_Size + blockIdx.y * (1 + operands) + 1; \\
    const u64 i = (u64)blockIdx.x * blockDim.x + threadIdx.x; \\
    if (i >= all.cells[row - 1]) return; \\
    const Vector result = value; \\
    ROLLED for (int target = sources; target < operands; target++) ((Vector *)all.cells[row + target])[i] = result; \\
  }
BULK(copy, ((const Vector *)all.cells[row])[i])
${SUMS.join('\n')}

/** A copy to many targets is quicker if they are written one at a time, from a stretch of the source that is cached. */
extern "C" __global__ void __launch_bounds__(Spread_Vectors / 2) bulk_spread(const Addresses all) {
  const u32 targets = all.cells[Bulk_Targets], turn = blockIdx.x / Spread_Blocks;
  const int row = Bulk_Size + blockIdx.y * (2 + targets) + 1;
  const u64 block = (u64)(turn / targets) * Spread_Blocks + blockIdx.x % Spread_Blocks;
  const u64 i = block * 2 * blockDim.x + threadIdx.x, j = i + blockDim.x, vectors = all.cells[row - 1];
  const Vector *from = (const Vector *)all.cells[row];
  Vector *to = (Vector *)all.cells[row + 1 + turn % targets];
  if (i >= vectors) return;
  const Vector first = from[i], second = from[j < vectors ? j : i];
  to[i] = first;
  if (j < vectors) to[j] = second;
}
`;
