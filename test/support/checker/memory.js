// Memory that holds symbols, and knows who touched each range and when.

/** A property that a plan does not have. */
export class Violation extends Error {
  constructor(property, detail) {
    super(`${property}: ${detail}`);
    this.property = property;
  }
}

/**
 * A value describes a run of elements: the `terms` folded into them, in order; the `origin` of the first in the ranks'
 * inputs; whether they are `partial`; and the `divisor` that they were finished with, or 0.
 */
export function symbols(terms, origin, partial = false, divisor = 0) {
  return { terms, origin, partial, divisor };
}

/** What memory holds before anything is written to it. */
export const RUBBISH = symbols(['rubbish'], 0);

/** The value so many elements further on. */
function skip({ terms, origin, partial, divisor }, elements) {
  return symbols(terms, origin + elements, partial, divisor);
}

/** Each access is by an `actor`: a rank, and its vector clock. */
export class Memory {
  #name;
  #runs;

  constructor(name) {
    this.#name = name;
    this.#runs = [{ start: 0, value: RUBBISH, written: [], read: [] }];
  }

  /** The values in a range, each with its start. */
  runs(actor, start, count) {
    if (count === 0) return [];
    const runs = this.#runs.slice(this.#cut(start), this.#cut(start + count));
    for (const run of runs) {
      this.#checkAfter(actor, run.written, run, 'reads');
      run.read.push(actor.rank, actor.clock[actor.rank]);
    }
    return runs;
  }

  /** The value in a range, which is rubbish unless it was written in one piece. */
  read(actor, start, count) {
    const runs = this.runs(actor, start, count);
    const { value } = runs[0];
    const whole = runs.every(
      (run) => run.value.terms === value.terms && run.value.origin - run.start === value.origin - start,
    );
    return whole ? value : RUBBISH;
  }

  write(actor, start, count, value) {
    if (count === 0) return;
    const first = this.#cut(start);
    const fresh = { start, value, written: [actor.rank, actor.clock[actor.rank]], read: [] };
    for (const run of this.#runs.splice(first, this.#cut(start + count) - first, fresh)) {
      this.#checkAfter(actor, run.written, run, 'writes');
      this.#checkAfter(actor, run.read, run, 'writes');
    }
  }

  /** Unless the actor has learned of these accesses (pairs of rank and time), some schedule puts them after its own. */
  #checkAfter({ rank, clock }, accesses, { start }, verb) {
    for (let index = 0; index < accesses.length; index += 2) {
      const other = accesses[index];
      if (clock[other] >= accesses[index + 1]) continue;
      throw new Violation(
        'overwritten',
        `rank ${rank} ${verb} ${this.#name} at ${start} while rank ${other} may use it`,
      );
    }
  }

  /** The index of the run that starts here, splitting one if need be. */
  #cut(start) {
    const index = this.#runs.findLastIndex((run) => run.start <= start);
    const run = this.#runs[index];
    if (run.start === start) return index;
    const value = skip(run.value, start - run.start);
    this.#runs.splice(index + 1, 0, { start, value, written: run.written, read: [...run.read] });
    return index + 1;
  }
}

/** A caller's array: part of a memory, which peers can reach if it is `shared`. */
export class View {
  constructor(memory, start, length, shared) {
    Object.assign(this, { memory, start, length, shared });
  }

  /** The place of some of its elements. */
  at(offset, count) {
    if (count > 0 && (offset < 0 || offset + count > this.length)) {
      throw new Violation(
        'bounds',
        `elements ${offset} to ${offset + count} are not all in an array of ${this.length}`,
      );
    }
    return { memory: this.memory, start: this.start + offset };
  }
}
