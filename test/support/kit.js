// Small helpers for tests of communicators. Function bodies that run in other ranks can use all of them.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync, readlinkSync, statSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { CollectiveError } from 'tsccl';

export { delay };

export const MiB = 2 ** 20;
/** More float32s than any staging holds, so that sending them waits for the receive. */
export const LARGE = MiB;
/** How long a test waits for what must happen. Only a failing test takes this long. */
export const PATIENCE = 20_000;

/** The `CollectiveError` that a promise or a function fails with, checked against what is given of it. */
export async function failure(action, code, message = /./, ranks = undefined) {
  let result;
  try {
    result = await (typeof action === 'function' ? action() : action);
  } catch (error) {
    assert.ok(error instanceof CollectiveError, error);
    assert.equal(error.code, code, `expected ${code}, got ${error.code}: ${error.message}`);
    assert.match(error.message, message);
    if (ranks) assert.deepEqual(error.ranks, ranks, `expected ranks ${ranks}, got ${error.ranks}: ${error.message}`);
    return error;
  }
  assert.fail(`expected ${code}, but it succeeded with ${String(result).slice(0, 80)}`);
}

export function floats(length, value = 0) {
  return new Float32Array(length).fill(value);
}

export function assertFilled(array, value) {
  for (let index = 0; index < array.length; index++) {
    if (array[index] !== value) assert.fail(`element ${index} of ${array.length} is ${array[index]}, not ${value}`);
  }
}

/** Runs JavaScript, without letting the event loop turn, until a condition holds. */
export function busyUntil(condition) {
  const deadline = Date.now() + PATIENCE;
  while (!condition()) assert.ok(Date.now() < deadline, `never happened: ${condition}`);
}

export function busy(ms) {
  const end = performance.now() + ms;
  busyUntil(() => performance.now() >= end);
}

export async function until(condition) {
  const deadline = Date.now() + PATIENCE;
  while (!condition()) {
    assert.ok(Date.now() < deadline, `never happened: ${condition}`);
    await delay(2);
  }
}

/** Checks that none of these settles in a time that would be enough if nothing held it up. */
export async function assertPending(...promises) {
  assert.equal(await Promise.race([...promises, delay(40, 'pending')]), 'pending');
}

export function collectGarbage() {
  setFlagsFromString('--expose-gc');
  runInNewContext('gc')();
}

/** This process's open descriptors, and what each refers to. */
export function descriptors() {
  return readdirSync('/proc/self/fd').flatMap((fd) => {
    try {
      return { path: `/proc/self/fd/${fd}`, target: readlinkSync(`/proc/self/fd/${fd}`) };
    } catch {
      // The one that listed the directory.
      return [];
    }
  });
}

/** The memory in this process's files of shared memory: `job` for staging, `heap` for `comm.alloc`. */
export function sharedBytes(kind) {
  const files = descriptors().filter(({ target }) => target.includes(`memfd:tsccl-${kind}`));
  const blocks = new Map(files.map(({ path }) => statSync(path)).map(({ ino, blocks }) => [ino, blocks]));
  return [...blocks.values()].reduce((sum, count) => sum + count * 512, 0);
}

export function sharedMappings() {
  return readFileSync('/proc/self/maps', 'utf8').match(/memfd:tsccl/g)?.length ?? 0;
}
