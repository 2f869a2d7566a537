// Runs one job of a soak under the real launcher, does the harm that its ranks ask for, and judges what they report.
import { fileURLToPath } from 'node:url';
import { Job } from '../dist/launch/job.js';
import { collectInWorkers, now } from './measures.js';
import { isFatal } from './plan.js';
import { randomOf } from './random.js';

const RANK = fileURLToPath(new URL('./rank.js', import.meta.url));
const START_MS = 60_000;
const DIARY_LINES = 120;

export class Session {
  /** Faults by kind, and how long rejections and shrinks took. */
  figures = { faults: {}, operations: 0, results: 0, rejections: [], shrinks: [], samples: [] };
  /** The first thing that went wrong, with what led up to it. */
  problem;
  #setup;
  #job;
  #random;
  #watchdog;
  #patience;
  #starts = 0;
  #round = 0;
  #roster = '';
  /** By the victim's name. */
  #hits = new Map();
  /** The launcher's ranks that are meant to end, and the one that is frozen. */
  #dying = new Set();
  #frozen;
  /** Blames are judged when the next round starts, by when the victim's own note has been read. */
  #accusations = [];
  #diary = [];

  constructor(setup) {
    this.#setup = setup;
  }

  async run(session, patience) {
    const { mode, ranks, env, nodes } = this.#setup;
    this.#random = randomOf(session.seed);
    this.#patience = patience;
    this.#watch(Math.max(patience, START_MS));
    this.#job = new Job({
      ...{ task: { kind: 'function', file: RANK, args: [session] }, ranks, mode, needsResult: true },
      ...{ onFailure: 'replace', maxRestarts: Infinity, gracePeriod: 1000, prefix: true },
      env: (slot) => ({
        ...env,
        ...(nodes && { NCCL_HOSTID: nodes[slot] }),
        SOAK_NAME: `${slot}.${this.#starts++}`,
        SOAK_DOOMED: this.#starts > ranks && this.#random.chance(0.08) ? '1' : undefined,
      }),
      onNote: (slot, note) => this.#hear(slot, note),
      announce: (text, failure) => {
        if (failure && !this.#dying.delete(failure.rank)) this.#fail(text);
      },
    });
    const interrupt = () => this.#fail('it was interrupted');
    process.once('SIGINT', interrupt);
    const { failure } = await this.#job.done;
    process.off('SIGINT', interrupt);
    clearTimeout(this.#watchdog);
    if (failure) this.#fail(`the job failed: rank ${failure.rank} ${failure.what}`);
    this.#judge(Infinity);
    return this;
  }

  #hear(slot, note) {
    const { event, name, time, results, sample, ...details } = note;
    this.#record(time, `${name} ${event} ${JSON.stringify(details)}`);
    this.figures.results += results;
    if (sample) this.figures.samples.push(sample);
    if (sample && this.#setup.mode === 'thread' && this.figures.samples.length % 3 === 0) void collectInWorkers();
    if (event === 'round') this.#startRound(note);
    if (event === 'hit') this.#count(slot, note, time);
    if (event === 'ask') setTimeout(() => this.#harm(slot, note), this.#random.below(note.during === 'join' ? 150 : 6));
    if (event === 'blame' || event === 'shrunk') this.#accusations.push(note);
    if (event === 'blame' && this.#frozen) {
      const frozen = this.#frozen;
      this.#frozen = undefined;
      setTimeout(() => frozen.signal('SIGCONT'), this.#random.below(50));
    }
  }

  #startRound({ round, operations, names, time }) {
    if (round === this.#round && `${names}` !== this.#roster) this.#fail(`two groups each run round ${round}`);
    if (round <= this.#round) return;
    this.#judge(time - 1000);
    [this.#round, this.#roster, this.figures.operations] = [round, `${names}`, operations];
    this.#watch(this.#patience);
  }

  #watch(ms) {
    clearTimeout(this.#watchdog);
    this.#watchdog = setTimeout(() => this.#fail(`a hang: no round has started for ${ms} ms`), ms);
  }

  #harm(slot, note) {
    const rank = this.#job.running.get(slot);
    // A pause that is late may find the rank's successor, or nobody.
    if (!rank || (note.kind === 'pause' && (this.#dying.has(slot) || this.#frozen === rank))) return;
    this.#count(slot, note, now());
    if (note.kind === 'kill') return rank.stop('SIGKILL');
    rank.signal('SIGSTOP');
    if (note.kind === 'freeze') this.#frozen = rank;
    else setTimeout(() => this.#frozen === rank || rank.signal('SIGCONT'), this.#random.below(100));
  }

  #count(slot, { name, kind, during }, time) {
    const label = during ? `${kind} in ${during}` : kind;
    this.#record(time, `${name} suffers ${label}`);
    this.figures.faults[label] = (this.figures.faults[label] ?? 0) + 1;
    if (kind !== 'pause') this.#hits.set(name, { kind, during, time, told: new Set() });
    if (isFatal(kind)) this.#dying.add(slot);
  }

  #judge(before) {
    const due = this.#accusations.filter(({ time }) => time < before);
    this.#accusations = this.#accusations.filter(({ time }) => time >= before);
    for (const { event, name, time, start, code, message = '', blamed, dropped } of due) {
      if (event === 'shrunk') this.figures.shrinks.push(time - start);
      if (blamed?.length === 0) this.#fail(`${name} got an error that names nobody: ${message}`);
      // Ranks that have only just met do not know each other's names.
      for (const accused of (blamed ?? dropped).filter(Boolean)) {
        const hit = this.#hits.get(accused);
        if (!hit || hit.time > time || (code === 'Timeout' && hit.kind !== 'freeze')) {
          this.#fail(
            `a wrong name: at ${time.toFixed(1)} ${name} ${blamed ? 'blamed' : 'dropped'} ${accused}. ${message}`,
          );
        } else if (blamed && hit.kind === 'kill' && !hit.during && !hit.told.has(name)) {
          hit.told.add(name);
          this.figures.rejections.push(time - hit.time);
        }
      }
    }
  }

  #record(time, text) {
    if (this.#diary.push(`${time.toFixed(1)} ${text}`) > DIARY_LINES) this.#diary.shift();
  }

  #fail(what) {
    this.problem ??= `In round ${this.#round}, ${what}\nThe last events:\n${this.#diary.join('\n')}`;
    this.#job.stop('SIGKILL');
  }
}
