import { spawn } from 'node:child_process';
import type { Duplex, Readable } from 'node:stream';
import { fileURLToPath } from 'node:url';
import { encodeFrame, frameReader } from './frames.js';
import type { Output, Rank, RankSetup } from './protocol.js';
import { describeThrown } from './thrown.js';

const ENTRY = fileURLToPath(new URL('./rank/process-entry.js', import.meta.url));
/** How long to keep reading after a rank has ended, if a process that left its group still holds its output open. */
const DRAIN_MS = 250;
/** Node options that choose what the launcher's own process runs, or that two processes cannot share. */
const LAUNCHER_ONLY =
  /^(-e|-p|-pe|-i|--eval|--print|--interactive|--input-type)(=|$)|^--(inspect|watch|(experimental-)?test)/;

function inheritedNodeOptions(): string[] {
  let keep = true;
  return process.execArgv.filter((word) => {
    if (word.startsWith('-')) keep = !LAUNCHER_ONLY.test(word);
    return keep;
  });
}

/** Starts a rank as a process. It makes a process group of its own, so that its children can be ended with it. */
export function startProcessRank(setup: RankSetup): Rank {
  const { task } = setup;
  const request = encodeFrame(task);
  // The file is there for `ps` to show; the task itself travels on descriptor 3, as do the reports.
  const words = [...inheritedNodeOptions(), ...setup.nodeOptions, ENTRY, String(process.pid), task.file];
  const child = spawn(process.execPath, words, {
    env: setup.env,
    stdio: [setup.stdin ? 'inherit' : 'ignore', 'pipe', 'pipe', 'pipe'],
  });
  const { pid } = child;
  let running = pid !== undefined;

  const signalAll = (signal: NodeJS.Signals) => {
    try {
      if (running && pid) process.kill(-pid, signal);
    } catch {
      // The rank has not made its group yet, or nothing that we may signal is left in it.
      child.kill(signal);
    }
  };

  const relay = (source: Readable, output: Output) =>
    source.on('data', (chunk: Buffer) => {
      if (running) source.pause();
      output(chunk, () => source.resume());
    });

  if (pid === undefined) {
    child.on('error', (error) => {
      setup.onReport({ kind: 'threw', thrown: describeThrown(error) });
      setup.onExit(1);
    });
  } else {
    const [, stdout, stderr, channel] = child.stdio as [unknown, Readable, Readable, Duplex, unknown];
    const streams = [relay(stdout, setup.stdout), relay(stderr, setup.stderr), channel];
    // A rank that dies before reading its task resets the channel; its exit says why.
    channel.on('error', () => {});
    channel.on('data', frameReader(setup.onReport)).end(request);

    let drain: NodeJS.Timeout;
    child.on('exit', () => {
      signalAll('SIGKILL');
      running = false;
      for (const stream of streams) {
        stream.resume();
      }
      // The immediate lets the event loop read once more, however late the timer was.
      drain = setTimeout(setImmediate, DRAIN_MS, () => {
        for (const stream of streams) stream.destroy();
      });
    });
    child.on('close', (code, signal) => {
      clearTimeout(drain);
      setup.onExit(signal ?? code ?? 1);
    });
  }

  return {
    signal: (signal) => {
      if (running) child.kill(signal);
    },
    signalAll,
    stop: (signal) => {
      signalAll(signal);
      signalAll('SIGCONT');
    },
    kill: () => signalAll('SIGKILL'),
  };
}
