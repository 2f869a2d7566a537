// Records are runs of float64 cells, named by the index of the first.

export function get(record: i32, cell: i32): f64 {
  return load<f64>((record << 3) + (cell << 3));
}

export function set(record: i32, cell: i32, value: f64): void {
  store<f64>((record << 3) + (cell << 3), value);
}

/** Adding this leaves a whole number's low bits at the bottom of the fraction: quicker than a checked conversion. */
const ALIGNER: f64 = 6755399441055744;

/** A whole number's low 32 bits. */
export function low(value: f64): i32 {
  return reinterpret<i64>(value + ALIGNER) as i32;
}

export function int(record: i32, cell: i32): i32 {
  return low(get(record, cell));
}
