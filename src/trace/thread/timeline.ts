// Turns what one rank of one communicator has noted into events: a track for its collectives, and one for each peer
// and direction of its messages.
import { createHash } from 'node:crypto';
import { Entry, Stage } from '../../engine/trace-ring.js';
import { views } from '../../memory/window.js';
import { describeCall, Kind, nameOf, partsOf } from '../../plan/fingerprint.js';
import { ANY } from '../../plan/step.js';
import type { Wait } from '../../transports/waits.js';
import { algorithmOf, laneOf, messageLabel, routeOf } from '../labels.js';
import { event, marker, naming, now, pidOf, quote, slice, type Track, ticksOf, warn } from './events.js';
import type { Route } from './route.js';

const { f64 } = views;

/** Room in a slice for the ends of arrows, in ticks. */
const MIN_SLICE = 3;

export interface Identity {
  readonly hash: string;
  /** Sets its communicator apart from the others of its `init`. */
  readonly region: number;
  readonly rank: number;
  readonly size: number;
  /** Its number in the endpoint. */
  readonly jobRank: number;
  /** In words: its communicator, and its host and process. */
  readonly title: string;
  readonly place: string;
  readonly thread: number;
}

interface Lane extends Track {
  /** The events that name it. */
  readonly names: string;
  readonly sends: boolean;
  /** The call that is under way: its entry's cells, and when it started, by this machine's clock. */
  readonly running: Float64Array;
  startedAt: number | undefined;
  /** Where that call's slice starts, if the start has been written by itself, and that event. */
  shownAt: number | undefined;
  shown: string;
  /** The end of its last slice. The next starts later, even if the clock has been put back meanwhile. */
  end: number;
  /** The last call's description, and the cells that it was made from. */
  words: string;
  readonly described: Float64Array;
}

export class Timeline {
  readonly identity: Identity;
  readonly route: Route;
  readonly #lanes = new Map<number, Lane>();
  #text = '';
  #recap = '';
  #spans: number[] = [];
  /** Calls dropped by the ring and for want of a keeper, and how many of those have been marked. */
  #overflowed = 0;
  #shed = 0;
  #marked = 0;

  constructor(identity: Identity, route: Route) {
    this.identity = identity;
    this.route = route;
  }

  take(entry: number): void {
    const lane = this.#lane(laneOf(f64[entry + Entry.Label]));
    const stage: Stage = f64[entry + Entry.Stage];
    const startedAt = f64[entry + Entry.Start];
    this.#overflowed = f64[entry + Entry.Dropped];
    if (stage === Stage.Started) {
      if (lane.shownAt !== undefined) this.#endShown(lane, ticksOf(startedAt, this.route), '"outcome":"unknown"');
      lane.startedAt = startedAt;
      for (let cell = 0; cell < Entry.Size; cell++) lane.running[cell] = f64[entry + cell];
      return;
    }
    // A call may fail while it is queued behind the one that is running.
    if (lane.startedAt !== undefined && lane.startedAt !== startedAt) {
      return this.#mark(lane, ticksOf(startedAt, this.route), 'a later call failed before its turn');
    }
    lane.startedAt = undefined;
    if (lane.shownAt === undefined && this.route.isCongested) return void this.#shed++;

    const start = lane.shownAt ?? Math.max(ticksOf(startedAt, this.route), lane.end + 1);
    this.#markDropped(start);
    const end = Math.max(ticksOf(f64[entry + Entry.End], this.route), start + MIN_SLICE);
    const words = this.#describe(lane, f64, entry);
    const peer = f64[entry + Entry.Peer];
    const number = `"number":${f64[entry + Entry.Number]}`;
    const outcome = stage === Stage.Failed ? '"outcome":"failed"' : peer < 0 ? '' : `"peer":${peer}`;
    const args = outcome ? `${number},${outcome}` : number;
    if (lane.shownAt === undefined) this.#text += slice(lane, start, end, `${words},${args}}`);
    else this.#endShown(lane, end, `"bytes":${f64[entry + Entry.Bytes]},${args}`);
    lane.end = end;
    if (stage === Stage.Failed) return this.#mark(lane, end - 1, 'failed');

    const { region, rank, size } = this.identity;
    const from = peer < 0 ? -1 : lane.sends ? rank : peer;
    const to = peer < 0 ? -1 : lane.sends ? peer : rank;
    const parties = peer < 0 ? size : 2;
    this.#spans.push(region, f64[entry + Entry.Number], from, to, parties, rank, start, end, lane.pid, lane.tid);
  }

  /** Writes the starts of the calls that were under way at a time, so that they show even if this rank is killed. */
  showRunning(at: number): void {
    for (const lane of this.#lanes.values()) {
      if (lane.startedAt === undefined || lane.startedAt > at || lane.shownAt !== undefined) continue;
      lane.shownAt = Math.max(ticksOf(lane.startedAt, this.route), lane.end + 1);
      const words = this.#describe(lane, lane.running, 0);
      lane.shown = event('B', lane, lane.shownAt, `${words},"number":${lane.running[Entry.Number]}}`);
      this.#text += lane.shown;
    }
  }

  failure(at: number, code: string, message: string): void {
    this.#mark(this.#lane(0), ticksOf(at, this.route), `error: ${code}`, message);
  }

  stillWaiting({ on, call, message }: Wait): void {
    const peer = message && (message.sends ? message.to : message.from);
    const label = message ? messageLabel(message.sends, typeof peer === 'number' ? peer : ANY) : 0;
    this.#mark(this.#lane(laneOf(label)), now(this.route), `still waiting for ${on}`, call);
  }

  flush(): void {
    if (this.#text === '') return;
    this.route.deliver({ text: this.#text, spans: this.#spans, recap: { source: this, text: this.#recap } });
    this.#recap = '';
    for (const { names, shownAt, shown } of this.#lanes.values())
      this.#recap += shownAt === undefined ? names : names + shown;
    this.#text = '';
    this.#spans = [];
  }

  close(overflowed: number): void {
    this.showRunning(Infinity);
    const end = now(this.route);
    for (const lane of this.#lanes.values()) {
      if (lane.shownAt === undefined) continue;
      this.#mark(lane, end - 1, 'unfinished');
      this.#endShown(lane, end, '"outcome":"unfinished"');
    }
    this.#overflowed = overflowed;
    this.#markDropped(end);
    const { rank, title } = this.identity;
    if (this.#marked > 0)
      warn(`${this.#marked} calls of rank ${rank} of ${quote(title)} came too fast, and are left out`);
    this.flush();
  }

  #endShown(lane: Lane, at: number, args: string): void {
    lane.end = Math.max(at, (lane.shownAt as number) + MIN_SLICE);
    lane.shownAt = undefined;
    this.#text += event('E', lane, lane.end, `"args":{${args}}`);
  }

  #markDropped(at: number): void {
    const dropped = this.#overflowed + this.#shed - this.#marked;
    if (dropped <= 0) return;
    this.#marked += dropped;
    this.#mark(this.#lane(0), at - 1, `${dropped} calls left out`);
  }

  #mark(lane: Lane, at: number, name: string, detail?: string): void {
    this.#text += marker(lane, at, name, detail);
  }

  /** A slice's members, up to the middle of its `args`. Most calls are like the one before. */
  #describe(lane: Lane, cells: Float64Array, entry: number): string {
    let same = true;
    for (let cell = Entry.Signature; cell <= Entry.Label; cell++) {
      same &&= lane.described[cell] === cells[entry + cell];
      lane.described[cell] = cells[entry + cell];
    }
    if (same) return lane.words;
    const [signature, shape, count, bytes, label] = lane.described.subarray(Entry.Signature);
    const { kind } = partsOf(signature);
    const name = label >= 0 ? nameOf(kind) : `${lane.sends ? 'send' : 'recv'}${kind === Kind.Message ? '' : 'Value'}`;
    const call = quote(describeCall(signature, shape, count));
    lane.words = `"cat":"call","name":"${name}","args":{"call":${call},"bytes":${bytes},"algorithm":"${algorithmOf(label)}"`;
    return lane.words;
  }

  #lane(key: number): Lane {
    const known = this.#lanes.get(key);
    if (known) return known;
    const { hash, rank, jobRank, thread, title, place } = this.identity;
    const { sends, peer } = routeOf(key);
    const other = peer === ANY ? 'any rank' : `rank ${peer}`;
    const what = key === 0 ? 'collectives' : sends ? `sends to ${other}` : `receives from ${other}`;
    const tid = createHash('sha1').update(`${hash} ${rank} ${key}`).digest().readUInt32LE() >>> 2;
    const track = { pid: pidOf(jobRank, thread), tid };
    const lane: Lane = {
      ...track,
      names:
        naming('process', track, `rank ${jobRank} (${place})`) +
        naming('thread', track, `${what}, as rank ${rank} of ${title}`),
      sends,
      running: new Float64Array(Entry.Size),
      startedAt: undefined,
      shownAt: undefined,
      shown: '',
      end: 0,
      words: '',
      described: new Float64Array(Entry.Size).fill(Number.NaN),
    };
    this.#lanes.set(key, lane);
    this.#text += lane.names;
    return lane;
  }
}
