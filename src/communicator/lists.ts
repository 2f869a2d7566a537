// Checks the arrays of a call on a list.
import { CollectiveError } from '../errors/collective-error.js';
import { invalid } from '../errors/invalid.js';
import { shapeOfLengths } from '../plan/fingerprint.js';
import { checkOutput, type Options, overlapError, typeOf } from './arguments.js';
import { listedSpan, type Span } from './span.js';

/** What checking found. It holds for as long as the list has the same arrays. */
interface Findings {
  /** Those of the inputs' spans, and of the outputs' if they are others. */
  readonly serials: readonly number[];
  readonly dtype: unknown;
  readonly inPlace: boolean;
  readonly total: number;
  readonly shape: number;
}

/** By the list's first array. */
const checked = new WeakMap<Span, Findings>();

/** Outputs must not overlap each other, nor any input but their own in place. */
function checkOverlap(inputs: Span[], outputs: Span[]): void {
  const apart = inputs.filter((input, index) => input.address !== outputs[index].address);
  const ranges = [
    ...apart.map((span) => ({ span, written: false })),
    ...outputs.map((span) => ({ span, written: true })),
  ];
  let readEnd = -Infinity;
  let writtenEnd = -Infinity;
  for (const { span, written } of ranges.sort((a, b) => a.span.address - b.span.address)) {
    if (span.length === 0) continue;
    if (span.address < writtenEnd || (written && span.address < readEnd)) {
      if (apart.length > 0) throw overlapError();
      throw new CollectiveError('InvalidArgument', 'The arrays of `data` overlap each other; list each one once');
    }
    if (written) writtenEnd = span.end;
    else readEnd = Math.max(readEnd, span.end);
  }
}

function check(inputs: Span[], outputs: Span[], spans: Span[], options: Options): Findings {
  const [first] = inputs;
  for (const [index, input] of inputs.entries()) {
    if (typeOf(input, options) !== typeOf(first, options))
      throw invalid(`data[${index}]`, `an array of ${first.type.name}, like the first`, input.array);
    if (outputs !== inputs) checkOutput(outputs[index], `out[${index}]`, input, input.length);
  }
  checkOverlap(inputs, outputs);
  const lengths = inputs.map(({ length }) => length);
  const total = lengths.reduce((sum, length) => sum + length);
  const shape = inputs.length === 1 ? total : shapeOfLengths(lengths);
  return {
    serials: spans.map(({ serial }) => serial),
    dtype: options.dtype,
    inPlace: outputs === inputs,
    total,
    shape,
  };
}

function spansOf(list: unknown[], name: string): Span[] {
  const spans: Span[] = [];
  for (let index = 0; index < list.length; index++) spans.push(listedSpan(list[index], name, index));
  return spans;
}

function hasSerials(spans: Span[], serials: readonly number[]): boolean {
  // The spans of device arrays have no serials.
  return spans.length === serials.length && spans.every(({ serial }, index) => serial > 0 && serial === serials[index]);
}

/** `outputs` is `inputs` itself if the call is in place. */
export function checkList(list: unknown[], options: Options) {
  const out = options.out ?? list;
  const inputs = spansOf(list, 'data');
  if (!Array.isArray(out) || out.length !== list.length) throw invalid('out', `a list of ${list.length} arrays`, out);
  const inPlace = out === list;
  const outputs = inPlace ? inputs : spansOf(out, 'out');
  const spans = inPlace ? inputs : inputs.concat(outputs);
  let findings = checked.get(inputs[0]);
  if (
    !findings ||
    findings.dtype !== options.dtype ||
    findings.inPlace !== inPlace ||
    !hasSerials(spans, findings.serials)
  ) {
    findings = check(inputs, outputs, spans, options);
    checked.set(inputs[0], findings);
  }
  return { inputs, outputs, total: findings.total, shape: findings.shape };
}
