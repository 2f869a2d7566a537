// A job is one library's ranks, kept alive and asleep on a Unix socket, so that libraries can take turns within
// milliseconds of each other. Every driver speaks the same lines of text:
//
//   on connecting                        ->  RANK SIZE THREAD VERSION
//   check   0       0     VARIANT TASK   ->  CRC
//   measure UNTIMED TIMED VARIANT TASK   ->  START END
//
// or answers "unsupported". task.js has the words of a task. `check` makes one call on data that differs by rank and
// position, and gives the output's CRC-32. `measure` makes UNTIMED calls, a barrier, and TIMED calls between two
// readings of CLOCK_MONOTONIC (ns). The root moves on with each call, so that no rank can run far ahead. Before each
// call, on the clock, the whole input gets a new value: up to 32 bytes by a loop, up to 1 KiB by copying a pattern, and
// beyond that by libc's memset. Each is the way in which JavaScript comes closest to C at that size. A driver exits
// when the socket closes.
import { spawn } from 'node:child_process';
import { on, once } from 'node:events';
import { createServer } from 'node:net';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { coreOf, coresOf, isRunning } from './cores.js';
import { wordsOf } from './task.js';

const PATIENCE_MS = 120_000;
const GRACE_MS = 20_000;
const [SHORT_REST_MS, MAX_REST_MS] = [2, 1000];

export class Job {
  name;
  version;
  #children = [];
  #sockets = [];
  #ranks = [];
  #output = '';
  #exited;

  /** Starts `size` ranks of `library`, which meet us at the socket `path`. Call `stop` even if this fails. */
  async start(library, size, path) {
    this.name = library.name;
    const server = createServer((socket) => this.#sockets.push(socket.on('error', () => socket.destroy())));
    await once(server.listen(path), 'listening');
    const connections = on(server, 'connection');
    this.#exited = Promise.race(library.commands(size, path).map((command) => this.#spawn(command)));
    try {
      await this.#watch(this.#greet(connections, size));
    } finally {
      server.close();
    }
  }

  /** The checksums of the ranks' outputs. */
  async check(variant, task) {
    return (await this.#ask('check 0 0', variant, task)).join();
  }

  /** The microseconds that a call takes, from the first rank's start to the last rank's end; NaN if it has no such call. */
  async measure(variant, task, untimed, timed) {
    const replies = await this.#ask(`measure ${untimed} ${timed}`, variant, task);
    const start = Math.min(...replies.map((reply) => reply[0]));
    const end = Math.max(...replies.map((reply) => reply[1]));
    return (end - start) / timed / 1000;
  }

  /** Waits until no thread of any rank is running, and says whether one was for long. That would be V8's compiler. */
  async rest() {
    const start = performance.now();
    while (this.#ranks.some(({ pid }) => isRunning(pid)) && performance.now() - start < MAX_REST_MS) await sleep(1);
    return performance.now() - start > SHORT_REST_MS;
  }

  async stop() {
    for (const socket of this.#sockets) socket.destroy();
    const timer = setTimeout(() => {
      for (const { child } of this.#children) child.kill();
    }, GRACE_MS);
    await Promise.all(this.#children.map(({ ended }) => ended));
    clearTimeout(timer);
  }

  #spawn({ argv, env }) {
    const child = spawn(argv[0], argv.slice(1), { env: { ...process.env, ...env }, stdio: ['ignore', 'pipe', 'pipe'] });
    for (const stream of [child.stdout, child.stderr]) {
      stream.setEncoding('utf8').on('data', (text) => {
        this.#output = (this.#output + text).slice(-4000);
      });
    }
    const ended = once(child, 'close').then(
      ([code, signal]) => `ended with ${signal ?? `status ${code}`}`,
      (error) => `could not start: ${error.message}`,
    );
    this.#children.push({ child, ended });
    return ended;
  }

  async #greet(connections, size) {
    for (let greeted = 0; greeted < size; greeted++) {
      const [socket] = (await connections.next()).value;
      const lines = on(createInterface(socket), 'line');
      const [rank, seen, pid, version] = await readWords(lines);
      if (Number(seen) !== size) throw new Error(`made a job of ${seen} ranks instead of ${size}`);
      if (coresOf(pid).join() !== `${coreOf(rank)}`) throw new Error(`did not keep rank ${rank} on its core`);
      this.#ranks[rank] = { socket, lines, pid };
      this.version = version;
    }
  }

  async #ask(request, variant, task) {
    for (const [rank, { socket }] of this.#ranks.entries()) {
      socket.write(`${request} ${variant} ${wordsOf(task, rank).join(' ')}\n`);
    }
    const replies = await this.#watch(Promise.all(this.#ranks.map(({ lines }) => readWords(lines))));
    return replies.map((words) => words.map(Number));
  }

  /** Settles as `work` does, unless the job ends or falls silent first. */
  async #watch(work) {
    let timer;
    const silent = new Promise((resolve) => {
      timer = setTimeout(resolve, PATIENCE_MS, `did not answer in ${PATIENCE_MS / 1000} s`);
    });
    const trouble = Promise.race([this.#exited, silent]).then((reason) => Promise.reject(new Error(reason)));
    try {
      return await Promise.race([work, trouble]);
    } catch (error) {
      throw new Error(`${this.name} ${error.message}\n${this.#output}`.trim());
    } finally {
      clearTimeout(timer);
    }
  }
}

async function readWords(lines) {
  const [line] = (await lines.next()).value;
  return line.split(' ');
}
