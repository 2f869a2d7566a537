// Reads a trace as a viewer does, and checks what a viewer relies on.
import assert from 'node:assert/strict';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export function tracePath(t) {
  const folder = mkdtempSync(join(tmpdir(), 'tsccl-trace-'));
  t.after(() => rmSync(folder, { recursive: true }));
  return join(folder, 'trace.json');
}

function checkNesting(slices) {
  const open = [];
  for (const slice of slices.toSorted((a, b) => a.ts - b.ts)) {
    while (open.at(-1)?.end <= slice.ts) open.pop();
    assert.equal(open.length, slice.cat === 'wait' ? 1 : 0, `misplaced: ${JSON.stringify(slice)}`);
    assert.ok(!(slice.end > open[0]?.end), `longer than its call: ${JSON.stringify(slice)}`);
    open.push(slice);
  }
}

/** Gives its slices and markers, each with the `rank` and `track` that it is on. A slice that never ends has `end: Infinity`. */
export function readTrace(path) {
  const events = JSON.parse(readFileSync(path, 'utf8'));
  const names = (what, id) => new Map(events.filter(({ name }) => name === what).map((e) => [e[id], e.args.name]));
  const [processes, tracks] = [names('process_name', 'pid'), names('thread_name', 'tid')];
  const slices = [];
  const open = new Map();
  for (const event of events) {
    event.rank = Number(/^rank (\d+)/.exec(processes.get(event.pid))?.[1]);
    event.track = tracks.get(event.tid);
    if (event.ph === 'X') slices.push({ ...event, end: event.ts + event.dur });
    if (event.ph === 'B') open.set(event.tid, slices[slices.push({ ...event, end: Infinity }) - 1]);
    if (event.ph !== 'E') continue;
    open.get(event.tid).end = event.ts;
    Object.assign(open.get(event.tid).args, event.args);
  }
  for (const tid of tracks.keys()) checkNesting(slices.filter((slice) => slice.tid === tid));
  return {
    calls: slices.filter(({ cat }) => cat === 'call').sort((a, b) => a.ts - b.ts),
    waits: slices.filter(({ cat }) => cat === 'wait'),
    markers: events.filter(({ ph }) => ph === 'i'),
    arrows: events.filter(({ ph }) => ph === 's' || ph === 'f'),
  };
}
