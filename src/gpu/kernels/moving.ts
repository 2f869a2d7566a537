// The one thing that kernels do with data: a block reads sources, reduces them in order, and writes targets.
import { OPERATORS, TYPES } from '../../kernels/table.js';
import { arithmeticOf } from './arithmetic.js';

const AVERAGE = OPERATORS.indexOf('avg');

/** Every type is in one module, because loading another would wait for kernels that may be waiting for the loader. */
const CASES = TYPES.map((type) => {
  const [plain, mean] = [0, AVERAGE].map((opId) => `reduce<${arithmeticOf(type, opId)}>(aligned)`);
  return `    case ${type.id}: return ${plain === mean ? plain : `job.op == Operator_avg ? ${mean} : ${plain}`};`;
});

export const MOVING = /* cuda */ `
struct alignas(16) Vector { u32 words[4]; };

/** What a block is about to move, alone or with the others of its row. */
struct Job {
  const char *from[Limit_Ranks];
  char *to[Limit_Ranks + 1];
  double scale[Limit_Ranks];
  u64 count, identity;
  /** The threads that share the job, and how many of them come before this block's. */
  u32 lanes, lane;
  int type, op, width, sources, targets;
  /** How many ranks' inputs the result holds; 0 for a copy. */
  int reduces;
  /** The first source holds accumulators; the targets get them. */
  bool fromPartial, toPartial;
};
__shared__ Job job;

INLINE void describe(const i64 *work) {
  job.lane = 0;
  job.lanes = blockDim.x;
  job.type = work[Work_Type];
  job.op = work[Work_Operator];
  job.width = work[Work_Width];
  job.identity = work[Work_Identity];
}

/** These two say whether the operand rules out 16-byte accesses. */
INLINE bool setSource(int index, u64 address, double scale) {
  job.from[index] = (const char *)address;
  job.scale[index] = scale;
  return address % 16 != 0 || scale == scale;
}

INLINE bool setTarget(int index, u64 address) {
  job.to[index] = (char *)address;
  return address % 16 != 0;
}

template <class Unit> INLINE void storeAll(u64 index, Unit unit) {
  ROLLED for (int target = 0; target < job.targets; target++) ((Unit *)job.to[target])[index] = unit;
}

/** With no source, it writes the identity. */
template <class Unit> INLINE void copyUnits(u64 first) {
  ROLLED for (u64 i = first + job.lane + threadIdx.x; i < job.count; i += job.lanes) {
    storeAll(i, job.sources == 0 ? (Unit)job.identity : ((const Unit *)job.from[0])[i]);
  }
}

INLINE void copy(bool aligned) {
  const u64 vectors = aligned && job.sources > 0 ? job.count * job.width / 16 : 0, stride = job.lanes;
  const Vector *from = (const Vector *)job.from[0];
  ROLLED for (u64 i = job.lane + threadIdx.x; i < vectors; i += 4 * stride) {
    Vector held[4] = {};
    UNROLL for (int k = 0; k < 4; k++) if (i + k * stride < vectors) held[k] = from[i + k * stride];
    ROLLED for (int target = 0; target < job.targets; target++) {
      Vector *to = (Vector *)job.to[target];
      UNROLL for (int k = 0; k < 4; k++) if (i + k * stride < vectors) to[i + k * stride] = held[k];
    }
  }
  if (job.width == 1) copyUnits<u8>(vectors * 16);
  else if (job.width == 2) copyUnits<u16>(vectors * 8);
  else if (job.width == 4) copyUnits<u32>(vectors * 4);
  else copyUnits<u64>(vectors * 2);
}

template <class T> INLINE void reduceVectors(u32 vectors) {
  typedef typename T::Element Element;
  typedef typename T::Accumulator Accumulator;
  constexpr int lanes = 16 / sizeof(Element), growth = sizeof(Accumulator) / sizeof(Element);
  union Elements { Vector vector; Element lane[lanes]; };
  union Totals { Vector vector[growth]; Accumulator lane[lanes]; };
  const int sources = job.sources, op = job.op, first = growth > 1 && job.fromPartial;

  // A thread goes through the sources of each of its vectors in turn, and loads four ahead, however many there are.
  Totals total = {};
  const u32 stride = job.lanes;
  u32 i = job.lane + threadIdx.x;
  int source = first;
  ROLLED while (i < vectors) {
    Elements held[4] = {};
    u32 ahead = i;
    int next = source;
    UNROLL for (int k = 0; k < 4; k++) {
      if (ahead < vectors) held[k].vector = ((const Vector *)job.from[next])[ahead];
      if (++next == sources) next = first, ahead += stride;
    }
    ROLLED for (int used = 0; used < 4 && i < vectors; used++) {
      if (first && source == first) {
        UNROLL for (int k = 0; k < growth; k++) total.vector[k] = ((const Vector *)job.from[0])[(u64)i * growth + k];
      }
      if (source > 0) fold<T, lanes>(total.lane, held[0].lane, op);
      else UNROLL for (int k = 0; k < lanes; k++) total.lane[k] = T::lift(held[0].lane[k]);
      UNROLL for (int k = 0; k < 3; k++) held[k].vector = held[k + 1].vector;
      if (++source < sources) continue;

      if (job.toPartial) {
        UNROLL for (int k = 0; k < growth; k++) ((Vector *)job.to[0])[(u64)i * growth + k] = total.vector[k];
      } else {
        if (op == Operator_avg) UNROLL for (int k = 0; k < lanes; k++) total.lane[k] = T::divide(total.lane[k], job.reduces);
        Elements result;
        UNROLL for (int k = 0; k < lanes; k++) result.lane[k] = T::finish(total.lane[k]);
        storeAll(i, result.vector);
      }
      source = first;
      i += stride;
    }
  }
}

template <class T> INLINE void reduce(bool aligned) {
  typedef typename T::Element Element;
  typedef typename T::Accumulator Accumulator;
  constexpr int lanes = 16 / sizeof(Element);
  // Any beyond the first 32 GiB go one by one.
  const u64 vectors = aligned && T::vectors ? (job.count / lanes < 1u << 31 ? job.count / lanes : 1u << 31) : 0;
  if constexpr (T::vectors) reduceVectors<T>(vectors);

  ROLLED for (u64 i = vectors * lanes + job.lane + threadIdx.x; i < job.count; i += job.lanes) {
    Accumulator total = {};
    if (job.fromPartial) total = ((const Accumulator *)job.from[0])[i];
    ROLLED for (int source = job.fromPartial; source < job.sources; source++) {
      Element element = ((const Element *)job.from[source])[i];
      if (job.scale[source] == job.scale[source]) element = T::scale(element, job.scale[source]);
      if (source > 0) fold<T, 1>(&total, &element, job.op);
      else total = T::lift(element);
    }
    if (job.toPartial) ((Accumulator *)job.to[0])[i] = total;
    else storeAll(i, T::finish(job.op == Operator_avg ? T::divide(total, job.reduces) : total));
  }
}

INLINE void runJob(bool aligned) {
  if (job.targets == 0) return;
  if (job.reduces == 0 || job.sources == 0) {
    if (job.sources == 0 || job.targets > 1 || job.to[0] != job.from[0]) copy(aligned);
    return;
  }
  switch (job.type) {
${CASES.join('\n')}
  }
}
`;
