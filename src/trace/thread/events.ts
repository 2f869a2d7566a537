// Events in Chrome's JSON trace format. Each is a line of ASCII that starts with the comma before it.
import { microseconds } from '../../engine/timings.js';
import { writeLog } from '../../log/output.js';

export const SEPARATOR = ',\n';
/** Times are whole ticks, so that slices which must nest or follow each other still do once they are text. */
export const TICKS_PER_US = 100;
/** A process's id in the trace is made of its rank and its thread, since several jobs may share a file. */
const PIDS_PER_RANK = 10_000;
/** With this, every event is shorter than a page. */
const MAX_TEXT = 600;

/** A row of the timeline. */
export interface Track {
  readonly pid: number;
  readonly tid: number;
}

/** The cells of a call that has finished, as far as a keeper needs them. */
export const enum Span {
  Region,
  /** With those, `From` and `To` name the call; they are -1 in a collective. */
  Number,
  From,
  To,
  /** How many ranks take part. */
  Parties,
  Rank,
  Start,
  End,
  Pid,
  Tid,
  Size,
}

export interface Batch {
  readonly text: string;
  readonly spans: ArrayLike<number>;
  /** What a file must have from the earlier batches of the same source: the names of tracks, and slices left open. */
  readonly recap?: { readonly source: object; readonly text: string };
}

/** Where batches go. */
export interface Outlet {
  /** Microseconds from this machine's clock to the trace's. */
  readonly offset: number;
  deliver(batch: Batch): void;
}

export function ticksOf(time: number, { offset }: Pick<Outlet, 'offset'>): number {
  return Math.round((time + offset) * TICKS_PER_US);
}

export function now(outlet: Pick<Outlet, 'offset'>): number {
  return ticksOf(microseconds(), outlet);
}

export function pidOf(rank: number, thread: number): number {
  return (rank + 1) * PIDS_PER_RANK + (thread % PIDS_PER_RANK);
}

export function rankOf(pid: number): number {
  return Math.floor(pid / PIDS_PER_RANK) - 1;
}

export function quote(text: string): string {
  const escaped = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return JSON.stringify(text.slice(0, MAX_TEXT)).replace(/[^ -~]/g, escaped);
}

const HUNDREDTHS = Array.from({ length: TICKS_PER_US }, (_, ticks) => `.${String(ticks).padStart(2, '0')}`);

/** Several times as quick as printing a fraction. */
function timeText(ticks: number): string {
  const whole = Math.floor(ticks / TICKS_PER_US);
  const fraction = HUNDREDTHS[ticks - whole * TICKS_PER_US];
  if (whole < 1e9) return (whole | 0) + fraction;
  return Math.floor(whole / 1e9) + String(1e9 + (whole % 1e9)).slice(1) + fraction;
}

/** @param rest More members, as JSON. */
export function event(phase: string, { pid, tid }: Track, at: number, rest: string): string {
  return `${SEPARATOR}{"ph":"${phase}","pid":${pid},"tid":${tid},"ts":${timeText(at)},${rest}}`;
}

export function slice(track: Track, start: number, end: number, rest: string): string {
  return event('X', track, start, `"dur":${timeText(end - start)},${rest}`);
}

export function marker(track: Track, at: number, name: string, detail?: string): string {
  const args = detail === undefined ? '' : `,"args":{"detail":${quote(detail.slice(0, MAX_TEXT - name.length))}}`;
  return event('i', track, at, `"s":"t","cat":"note","name":${quote(name)}${args}`);
}

/** A marker across all tracks. */
export function banner(at: number, text: string): string {
  return event('i', { pid: 0, tid: 0 }, at, `"s":"g","cat":"note","name":${quote(text)}`);
}

export function naming(what: 'process' | 'thread', track: Track, name: string): string {
  return event('M', track, 0, `"name":"${what}_name","args":{"name":${quote(name)}}`);
}

/** For what the trace lacks, which the trace itself may be in no state to say. */
export function warn(text: string): void {
  writeLog(undefined, `tsccl: TSCCL_TRACE: ${text}\n`);
}
