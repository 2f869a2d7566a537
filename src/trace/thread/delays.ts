// Matches the ranks' parts in each call, and draws for whom each had to wait.
import { event, rankOf, Span, slice, TICKS_PER_US } from './events.js';

/** A shorter wait is the ordinary jitter between ranks. */
const MIN_WAIT = 50 * TICKS_PER_US;
/** By two machines' clocks, a rank may seem to enter this long after another that needed it has left. */
const CLOCK_SLACK = 100 * TICKS_PER_US;
/** Parts whose calls are not complete are forgotten once this many, or up to twice as many, newer ones have come. */
const GENERATION = 2 ** 17;

export class Delays {
  /** The cells of the parts that have come, by call. */
  #young = new Map<string, number[]>();
  #old = new Map<string, number[]>();
  #unmatched = 0;
  /** Other keepers number their arrows from elsewhere. */
  #arrow = Math.floor(Math.random() * 2 ** 20) * 2 ** 32;

  /** Gives the events for the calls that these complete. */
  match(spans: ArrayLike<number>): string {
    let text = '';
    for (let span = 0; span < spans.length; span += Span.Size) {
      const key = `${spans[span + Span.Region]} ${spans[span + Span.From]} ${spans[span + Span.To]} ${spans[span + Span.Number]}`;
      const parts = this.#young.get(key) ?? this.#old.get(key) ?? [];
      for (let cell = 0; cell < Span.Size; cell++) parts.push(spans[span + cell]);
      this.#unmatched++;
      if (parts.length === spans[span + Span.Parties] * Span.Size) {
        this.#young.delete(key) || this.#old.delete(key);
        this.#unmatched = Math.max(this.#unmatched - parts.length / Span.Size, 0);
        text += this.#draw(parts);
      } else if (parts.length === Span.Size) this.#young.set(key, parts);
      if (this.#unmatched < GENERATION) continue;
      [this.#old, this.#young, this.#unmatched] = [this.#young, new Map(), 0];
    }
    return text;
  }

  #draw(parts: readonly number[]): string {
    let [first, last] = [Infinity, -Infinity];
    for (let part = 0; part < parts.length; part += Span.Size) {
      first = Math.min(first, parts[part + Span.Start]);
      last = Math.max(last, parts[part + Span.Start]);
    }
    if (last - first < MIN_WAIT) return '';
    const lastFirst = Array.from({ length: parts.length / Span.Size }, (_, index) => index * Span.Size).sort(
      (a, b) => parts[b + Span.Start] - parts[a + Span.Start],
    );
    const trackOf = (part: number) => ({ pid: parts[part + Span.Pid], tid: parts[part + Span.Tid] });
    let text = '';
    for (const part of lastFirst) {
      const [start, end] = [parts[part + Span.Start], parts[part + Span.End]];
      // A rank that had finished before another entered did not need that one.
      const late = lastFirst.find((other) => parts[other + Span.Start] < end + CLOCK_SLACK) as number;
      const entered = parts[late + Span.Start];
      const until = Math.min(entered, end - 3);
      if (until - start < MIN_WAIT) continue;
      const [rank, jobRank] = [parts[late + Span.Rank], rankOf(parts[late + Span.Pid])];
      const name = `waiting for rank ${rank}${rank === jobRank ? '' : ` (rank ${jobRank} of the job)`}`;
      text += slice(trackOf(part), start + 1, until, `"cat":"wait","name":"${name}"`);
      if (until < entered) continue;
      const arrow = `"cat":"wait","name":"entered","id":${++this.#arrow}`;
      text +=
        event('s', trackOf(late), entered + 1, arrow) + event('f', trackOf(part), entered + 2, `"bp":"e",${arrow}`);
    }
    return text;
  }
}
