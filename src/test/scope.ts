import { setMaxListeners } from 'node:events';
import { Stream } from '../communicator/stream.js';
import { Guards } from './guards.js';
import { LogCapture } from './logs.js';
import type { Team } from './team.js';

/** What one rank holds during one test. */
export class Scope {
  readonly team: Team;
  /** Settles the test's outcome on this rank, whether or not the body catches the error. */
  readonly report: (error: unknown) => void;
  /** Communicators, and whatever else the body asks to have released. */
  readonly resources = new Guards();
  /** Variables and logs. They outlast the resources, whose release may be logged. */
  readonly surroundings = new Guards();

  readonly #name: string;
  readonly #controller = new AbortController();
  readonly #captures: LogCapture[] = [];
  #stream: Stream | undefined;
  #ended = false;

  constructor(name: string, team: Team, report: (error: unknown) => void) {
    this.#name = name;
    this.team = team;
    this.report = report;
    setMaxListeners(0, this.signal);
  }

  /** Aborts when the test fails on any rank. */
  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  /** Whether the test is over. A body that was left behind must not disturb the next test. */
  get ended(): boolean {
    return this.#ended;
  }

  get stream(): Stream {
    this.#stream ??= new Stream();
    return this.#stream;
  }

  abort(): void {
    this.#controller.abort();
  }

  captureLog(): LogCapture {
    const capture = new LogCapture(this.#name, this.team.rank);
    this.#captures.push(capture);
    this.surroundings.add(() => capture[Symbol.dispose]());
    return capture;
  }

  /** Waits for the stream, whose work may use any of the resources, and then releases them. */
  release(): Promise<void> {
    const stream = this.#stream;
    this.#stream = undefined;
    if (stream) this.resources.add(() => stream.synchronize());
    return this.resources.release();
  }

  async end(): Promise<void> {
    this.#ended = true;
    await this.surroundings.release();
    for (const capture of this.#captures) {
      if (capture.finish(this.signal.aborted)) console.error(`The captured log is kept in ${capture.path}`);
    }
  }
}
