// The smallest all-reduce, specialised from its plan: send the input to every peer, then reduce what they sent. It
// sends the same messages as the general executor, which takes over if a peer is slow, but it works from constants
// instead of a record. That matters only here, where the whole call takes as long as a few cache misses.
import { base, inWindow, memory, views } from '../memory/window.js';
import { bufferAt } from '../os/libc.js';
import { partsOf } from '../plan/fingerprint.js';
import { Do, Flag, Op } from '../plan/layout.js';
import { Fab, type Fabric } from '../transports/fabric.js';
import { Cell, consume, hasArrived, hasRoom, Inline, inbox, Link, matches, outbox, post } from '../transports/link.js';
import { addReader, nextSlot, rotate } from '../transports/pool.js';
import { logCall, logFinished } from './call-log.js';
import { Fixed, Scratch } from './fixed.js';
import { kernels } from './move.js';
import { hasFailed } from './transfer.js';

const { i32, f64 } = views;
const { reduce } = kernels;

/** Any typed array, for copying to one of its own kind. */
export type Elements = Uint8Array;

/** Up to this many elements a loop beats `set`, provided that it only ever sees a few kinds of array. */
const LOOP_ELEMENTS = 16;
const LOOP_TYPES = ['float32', 'float64', 'int32'];

// These buffers are not shared ones, for which `set` would copy a word at a time.
const tileBuffer = bufferAt(base + Scratch.Address, Scratch.TileBytes);
const poolBuffers = new WeakMap<Fabric, ArrayBuffer>();

export class Exchange {
  /** Where the plan goes on once the input is sent. */
  readonly cursor: number = 0;
  /** The link to each rank, with 0 for this one; and those to the peers alone. */
  readonly #links: number[] = [];
  readonly #peers: number[];
  readonly #fabric: number = 0;
  readonly #member: number = 0;
  readonly #signature: number = 0;
  readonly #kernel: number = 0;
  readonly #count: number = 0;
  readonly #shift: number = 0;
  readonly #poolOffset: number = 0;
  readonly #inline: boolean;
  readonly #loops: boolean;
  /** Where the input goes: the window, which has the mailboxes, or this rank's pool. */
  readonly #outgoing: Elements;
  readonly #tile: Elements;

  private constructor(code: Float64Array, fabric: Fabric) {
    const { type } = partsOf(code[Op.Signature]);
    this.cursor = (Op.Steps + Do.Operands + code[Op.Steps + Do.Sources] + code[Op.Steps + Do.Targets]) | 0;
    for (const peer of code.subarray(this.cursor + Do.Operands, -1)) {
      this.#links.push(peer < 0 ? 0 : (code[Op.Links] + peer * Link.Size) | 0);
    }
    this.#peers = this.#links.filter((link) => link !== 0);
    this.#fabric = fabric.record;
    this.#member = fabric.region.member(fabric.rank) | 0;
    this.#signature = code[Op.Signature] | 0;
    this.#kernel = code[Op.Kernel] | 0;
    this.#count = code[Op.Count] | 0;
    this.#shift = Math.log2(type.bytes) | 0;
    this.#inline = this.#count * type.bytes <= code[Op.InlineBytes];
    this.#loops = this.#count <= LOOP_ELEMENTS && LOOP_TYPES.includes(type.name);

    const { geometry, staging } = fabric.region;
    const { slots, stride } = geometry.collectivePool;
    this.#poolOffset = geometry.collectivePoolOffset(fabric.rank, 0) | 0;
    const pool = poolBuffers.get(fabric) ?? bufferAt(base + staging + this.#poolOffset, slots * stride);
    poolBuffers.set(fabric, pool);
    const View = type.array as Uint8ArrayConstructor;
    this.#outgoing = new View(this.#inline ? memory.buffer : pool);
    this.#tile = new View(tileBuffer, 0, this.#count);
  }

  /** @param code A lowered one-shot all-reduce. */
  static of(code: Float64Array, fabric: Fabric): Exchange | undefined {
    const small = code[Op.Rounds] === 1 && code[Op.Count] * code[Op.Width] <= Scratch.TileBytes;
    const plain = (code[Op.Steps + Do.Flags] & Flag.Lends) === 0 && code[Op.Timings] === 0;
    return small && plain && inWindow(fabric.region.staging) ? new Exchange(code, fabric) : undefined;
  }

  /** Sends the input to every peer, or does nothing and returns false. */
  send(input: Elements, turn: number): boolean {
    const peers = this.#peers;
    const count = this.#count;
    for (let peer = 0; peer < peers.length; peer++) if (!hasRoom(peers[peer])) return false;
    const pool = f64[peers[0] + Link.Pool] | 0;
    const slot = this.#inline ? 0 : nextSlot(pool) | 0;
    if (!this.#inline) {
      if (slot === 0) return false;
      this.#copy(input, this.#outgoing, (slot - this.#poolOffset) >> this.#shift);
    }

    for (let peer = 0; peer < peers.length; peer++) {
      const link = peers[peer];
      const box = outbox(link);
      if (slot === 0) this.#copy(input, this.#outgoing, (box * 4 + Inline.Offset) >> this.#shift);
      else f64[(box >> 1) + Cell.At] = slot;
      post(link, box, turn | 0, this.#signature, count, count);
      if (slot !== 0) addReader(pool, link);
    }

    // All of this hides in the time that the messages take to cross.
    if (slot !== 0) rotate(pool);
    logCall(this.#member, turn, this.#signature, count, count);
    this.#copy(input, this.#tile, 0);
    return true;
  }

  /** Polls each peer up to `polls` times. Reduces into the output, or does nothing and returns false. */
  receive(output: Elements, turn: number, polls: number): boolean {
    const links = this.#links;
    const count = this.#count;
    if (hasFailed(this.#fabric)) return false;
    for (let rank = 0; rank < links.length; rank++) {
      const link = links[rank];
      let address = Scratch.Address;
      if (link !== 0) {
        const box = inbox(link);
        for (let left = polls; !hasArrived(link, box); ) if (--left === 0) return false;
        if (!matches(box, turn | 0, this.#signature, count)) return false;
        address = this.#inline ? box * 4 + Inline.Offset : f64[this.#fabric + Fab.Staging] + f64[(box >> 1) + Cell.At];
      }
      i32[Fixed.Table + rank] = address;
    }
    i32[Fixed.Table + links.length] = Scratch.Address;
    reduce(this.#kernel, Fixed.Table * 4, links.length, 1, count, 0, 0, links.length);
    this.#copy(this.#tile, output, 0);

    const peers = this.#peers;
    for (let peer = 0; peer < peers.length; peer++) consume(peers[peer], inbox(peers[peer]), !this.#inline);
    logFinished(this.#member, turn);
    return true;
  }

  #copy(source: Elements, target: Elements, offset: number): void {
    if (!this.#loops) return target.set(source, offset);
    for (let index = 0; index < this.#count; index++) target[offset + index] = source[index];
  }
}
