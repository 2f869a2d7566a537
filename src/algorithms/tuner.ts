// Chooses how a collective runs. It looks only at the fingerprint, and at settings and conditions that the ranks have
// compared, so every rank chooses alike.
import { PROTOCOLS } from '../config/selection.js';
import type { ProtocolName, Settings, TunedCollective } from '../config/settings.js';
import { CollectiveError } from '../errors/collective-error.js';
import { isReduction, Kind, nameOf } from '../plan/fingerprint.js';
import { MAX_DIRECT_RANKS } from '../transports/geometry.js';
import { CANDIDATES, type Candidate, type Variant } from './candidates.js';
import type { Volume } from './loads.js';
import { type Conditions, Model, type Path } from './model.js';
import type { Nodes } from './problem.js';

export type { Conditions, Path };

/** An algorithm, as the logs and `connectedAlgorithms` name it. */
export type Family = Exclude<Variant, 'OneShot' | 'TwoShot'> | 'DDA';

export interface Choice extends Candidate {
  /** `Direct` is for a collective that `NCCL_ALGO` does not govern. */
  readonly name: Family | 'Direct';
  readonly protocols: readonly ProtocolName[];
  /** Microseconds. */
  readonly estimate: number;
}

/** The collectives that `NCCL_ALGO` and `NCCL_PROTO` govern. */
export const TUNED = [Kind.AllReduce, Kind.Reduce, Kind.ReduceScatter, Kind.Broadcast, Kind.AllGather];

export function familyOf({ variant }: Candidate): Family {
  return variant === 'OneShot' || variant === 'TwoShot' ? 'DDA' : variant;
}

const isDirect = (candidate: Candidate) => familyOf(candidate) === 'DDA';

/** Those that pass the test, or all of them if none does. */
function preferring(candidates: readonly Candidate[], test: (candidate: Candidate) => boolean): readonly Candidate[] {
  return candidates.some(test) ? candidates.filter(test) : candidates;
}

export class Tuner {
  readonly path: Path;
  readonly allowsPat: boolean;
  readonly #settings: Settings;
  readonly #model: Model;
  readonly #size: number;
  readonly #nodes: number;
  readonly #contenders: (readonly Candidate[] | undefined)[] = [];

  constructor(settings: Settings, nodes: Nodes, conditions: Conditions) {
    this.#settings = settings;
    this.#model = new Model(nodes, conditions);
    this.#size = this.#model.spread.size;
    this.#nodes = nodes.length;
    this.path = this.#model.path;
    this.allowsPat = this.#size > 1 && (settings.pat === 'auto' ? nodes.length === this.#size : settings.pat === 'on');
  }

  /** The candidates that the settings and the placement leave for a collective of this size. */
  contenders(kind: Kind, bytes: number): readonly Candidate[] {
    const allowsDda = this.#settings.ddaEnabled && bytes <= this.#settings.ddaThreshold;
    const key = 2 * kind + Number(allowsDda);
    this.#contenders[key] ??= this.#shortlist(kind, allowsDda);
    return this.#contenders[key];
  }

  /** What connecting ahead of use covers: DDA and Ring on one node, and whatever else may be chosen or is enabled. */
  connectable(kind: Kind): readonly Candidate[] {
    const chosen = [...this.contenders(kind, 0), ...this.contenders(kind, Infinity)];
    const always: Partial<Record<Family, boolean>> = {
      DDA: this.#nodes === 1 && this.#settings.ddaEnabled,
      Ring: this.#nodes === 1,
      PAT: this.allowsPat,
    };
    return candidatesFor(kind).filter((candidate) => chosen.includes(candidate) || always[familyOf(candidate)]);
  }

  /** @param measured The ranks learn the lengths from each other, which only works straight between them. */
  choose(kind: Kind, volume: Volume, measured = false): Choice {
    const settings = this.#settings;
    if (measured || this.#size === 1) return this.#quickest(candidatesFor(kind).slice(0, 1), volume);
    let left = this.contenders(kind, volume.bytes);
    if (!TUNED.includes(kind)) return this.#quickest(left, volume);

    const collective = nameOf(kind) as TunedCollective;
    const protocols = settings.protocols[collective];
    if (settings.algorithms[collective].length === 0 || protocols.length === 0) {
      const message = `No algorithm/protocol available for ${collective}; check NCCL_ALGO and NCCL_PROTO`;
      throw new CollectiveError('InvalidUsage', message);
    }
    if (this.#nodes === 1) {
      // One shot saves a hop, and pays for it by reading all of every peer's data.
      const oneShot = ((this.#size - 1) * volume.bytes) / (1000 * this.path.bandwidth) <= this.path.latency;
      left = preferring(preferring(left, isDirect), ({ variant }) => variant === (oneShot ? 'OneShot' : 'TwoShot'));
    }
    return this.#quickest(left, volume, protocols);
  }

  #quickest(candidates: readonly Candidate[], volume: Volume, protocols?: readonly ProtocolName[]): Choice {
    const times = candidates.map(({ load }) => this.#model.time(load(this.#model.spread, volume)));
    const estimate = Math.min(...times);
    const best = candidates[times.indexOf(estimate)];
    const { variant, algorithm, load } = best;
    const name = protocols ? familyOf(best) : 'Direct';
    return { variant, algorithm, load, name, protocols: protocols ?? PROTOCOLS, estimate };
  }

  #shortlist(kind: Kind, allowsDda: boolean): readonly Candidate[] {
    const { config, algorithms } = this.#settings;
    const local = this.#nodes === 1;
    let left = candidatesFor(kind);
    // Beyond this, direct exchange would need more slots than there are, and a socket for each pair of ranks.
    if (!local && this.#size > MAX_DIRECT_RANKS) left = preferring(left, (candidate) => !isDirect(candidate));
    if (local && (config.deterministic || !TUNED.includes(kind))) return left.filter(isDirect);
    if (!TUNED.includes(kind)) return left;
    if (config.deterministic && isReduction(kind))
      return left.filter((way) => isDirect(way) || way.variant === 'Chain');

    // With one rank on each node, the hierarchical form of PAT would be PAT under another name.
    const repeatsPat = this.#model.spread.widest === 1 && left.some(({ variant }) => variant === 'PAT');
    const barred = { DDA: !allowsDda, PAT: !this.allowsPat, Hierarchical: repeatsPat } as Record<Family, boolean>;
    const usable = left.filter((candidate) => !barred[familyOf(candidate)]);
    // Naming only algorithms that cannot run this collective leaves it free.
    const names = algorithms[nameOf(kind) as TunedCollective];
    const named = preferring(usable, (way) => names.includes(way.variant) || names.includes(familyOf(way)));
    // On one node the other algorithms only add hops, so they run when there is no other choice.
    return local ? preferring(named, (way) => isDirect(way) || way.variant === 'Ring') : named;
  }
}

function candidatesFor(kind: Kind): readonly Candidate[] {
  return CANDIDATES[kind] as Candidate[];
}
