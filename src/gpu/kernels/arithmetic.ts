// What each type's elements mean: how they are lifted to accumulators, combined, scaled and finished.
import { accumulatorOf, type ElementType, isNarrowFloat, OPERATORS } from '../../kernels/table.js';

export const ARITHMETIC = /* cuda */ `
template <class A> struct Unsigned;
template <> struct Unsigned<float> { typedef u32 Type; };
template <> struct Unsigned<double> { typedef u64 Type; };

template <class To, class From> INLINE To cast(From from) {
  union { From from; To to; } both = { from };
  return both.to;
}

template <class E, class A> struct Floats {
  typedef E Element;
  typedef A Accumulator;
  static constexpr bool bitwise = false, vectors = true;
  template <int op> static INLINE A combine(A a, A b) {
    typedef typename Unsigned<A>::Type Bits;
    if (op == Operator_sum) return a + b;
    if (op == Operator_prod) return a * b;
    // Equal values differ at most in the sign of zero.
    const Bits x = cast<Bits>(a), y = cast<Bits>(b);
    if (a == b) return cast<A>(op == Operator_min ? x | y : x & y);
    return a != a || (op == Operator_min ? a < b : a > b) ? a : b;
  }
  static INLINE A divide(A total, int ranks) { return total / (A)ranks; }
};

template <class E> struct WideFloat : Floats<E, E> {
  static INLINE E lift(E element) { return element; }
  static INLINE E finish(E total) { return total; }
  static INLINE E scale(E element, double factor) { return (E)(element * factor); }
};

template <class E, int fraction, int bias, bool infinity> struct NarrowFloat : Floats<E, float> {
  static constexpr int dropped = 23 - fraction, signShift = 32 - 8 * sizeof(E);
  static constexpr u32 nan = (1u << (31 - signShift)) - 1, overflow = infinity ? nan >> fraction << fraction : nan;

  static INLINE float lift(E element) {
    if (bias == 127) return cast<float>((u32)element << dropped);
    const u32 code = element & nan, sign = ((u32)element << signShift) & 0x80000000u;
    const u32 finite = cast<u32>(cast<float>(code << dropped) * cast<float>((254u - bias) << 23));
    return cast<float>(sign | (code < overflow ? finite : 0x7f800000u | code << dropped));
  }
  static INLINE E finish(float total) {
    const u32 bits = cast<u32>(total), size = bits & 0x7fffffffu;
    u32 code = (size - ((127u - bias) << 23) + (1u << (dropped - 1)) - 1 + ((size >> dropped) & 1)) >> dropped;
    if (bias != 127) {
      // Adding a number whose last bit is worth the smallest subnormal does the rounding.
      const u32 anchor = (128u - bias + dropped) << 23;
      if (size < (128u - bias) << 23) code = cast<u32>(cast<float>(size) + cast<float>(anchor)) - anchor;
      if (code > overflow) code = overflow;
    }
    return (E)(size > 0x7f800000u ? nan : code | (bits ^ size) >> signShift);
  }
  static INLINE E scale(E element, double factor) { return finish((float)(lift(element) * factor)); }
};

template <class E, class A = E> struct Integer {
  typedef E Element;
  typedef A Accumulator;
  static constexpr bool bitwise = sizeof(A) == sizeof(E), vectors = bitwise;
  static INLINE A lift(E element) { return element; }
  static INLINE E finish(A total) { return (E)total; }
  static INLINE E scale(E element, double factor) { return (E)((u64)element * (u64)(i64)factor); }
  static INLINE A divide(A total, int ranks) { return bitwise ? total : total / (A)ranks; }
  template <int op> static INLINE A combine(A a, A b) {
    if (op == Operator_sum) return (A)((u64)a + (u64)b);
    if (op == Operator_prod) return (A)((u64)a * (u64)b);
    if (op == Operator_min) return a < b ? a : b;
    if (op == Operator_max) return a > b ? a : b;
    return op == Operator_and ? a & b : op == Operator_or ? a | b : a ^ b;
  }
};

struct Halves { i64 low, high; };

/** The mean of 64-bit integers sums their halves apart, and divides in two digits. */
template <class E> struct WideMean {
  typedef E Element;
  typedef Halves Accumulator;
  static constexpr bool bitwise = false, vectors = false;
  static INLINE Halves lift(E element) { return { (i64)(u32)element, (i64)(element >> 32) }; }
  static INLINE E finish(Halves total) { return (E)(((u64)total.high << 32) + total.low); }
  static INLINE E scale(E element, double) { return element; }
  template <int> static INLINE Halves combine(Halves a, Halves b) { return { a.low + b.low, a.high + b.high }; }
  static INLINE Halves divide(Halves total, int ranks) {
    const i64 sign = total.high + (total.low >> 32) < 0 ? -1 : 1;
    const i64 low = sign * total.low, high = sign * total.high + (low >> 32);
    return { sign * ((((high % ranks) << 32) + (u32)low) / ranks), sign * (high / ranks) };
  }
};

/** Combines lanes. The operator is chosen once for all of them, and the same way by every thread. */
template <class T, int lanes> INLINE void fold(typename T::Accumulator *total, const typename T::Element *next, int op) {
#define FOLD(name) { UNROLL for (int i = 0; i < lanes; i++) total[i] = T::template combine<name>(total[i], T::lift(next[i])); }
  if (op == Operator_sum || op == Operator_avg || !T::vectors) FOLD(Operator_sum)
  else if (op == Operator_prod) FOLD(Operator_prod)
  else if (op == Operator_min) FOLD(Operator_min)
  else if (op == Operator_max || !T::bitwise) FOLD(Operator_max)
  else if (op == Operator_and) FOLD(Operator_and)
  else if (op == Operator_or) FOLD(Operator_or)
  else FOLD(Operator_xor)
}
`;

function scalar({ float, signed, bytes }: ElementType): string {
  if (float && bytes >= 4) return bytes === 4 ? 'float' : 'double';
  return `${signed && !float ? 'i' : 'u'}${bytes * 8}`;
}

/** The struct above that does a type's arithmetic for an operator. */
export function arithmeticOf(type: ElementType, opId: number): string {
  const { format } = type;
  if (format && isNarrowFloat(type)) {
    return `NarrowFloat<${scalar(type)}, ${format.fractionBits}, ${format.bias}, ${format.infinity}>`;
  }
  if (format) return `WideFloat<${scalar(type)}>`;
  const { word, words } = accumulatorOf(type, opId);
  return words === 2 ? `WideMean<${scalar(type)}>` : `Integer<${scalar(type)}, ${scalar(word)}>`;
}

export const OPERATOR_IDS = Object.fromEntries(OPERATORS.map((name, id) => [name, id]));
