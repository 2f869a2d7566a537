// Every way of running each collective. Where two are estimated to take equally long, the first is chosen.
import { Kind } from '../plan/fingerprint.js';
import * as chain from './chain.js';
import * as dda from './dda.js';
import * as doubling from './doubling.js';
import * as loads from './loads.js';
import { both, empty, greeted, type LoadOf, partial } from './loads.js';
import * as pat from './pat.js';
import type { Algorithm } from './problem.js';
import * as ring from './ring.js';
import * as tree from './tree.js';

/** What `NCCL_ALGO` calls a candidate. `OneShot` and `TwoShot` are the two forms of DDA. */
export type Variant = 'OneShot' | 'TwoShot' | 'Ring' | 'Tree' | 'PAT' | 'Doubling' | 'Hierarchical' | 'Chain';

export interface Candidate {
  readonly variant: Variant;
  readonly algorithm: Algorithm;
  readonly load: LoadOf;
}

function listOf(ways: Partial<Record<Variant, [Algorithm, LoadOf]>>): readonly Candidate[] {
  return Object.entries(ways).map(([variant, [algorithm, load]]) => ({ variant: variant as Variant, algorithm, load }));
}

const thereAndBack = (load: LoadOf) => both(partial(load), load);
const inRankOrder = loads.line(true);
const scanning = greeted(partial(inRankOrder));

const GATHER = listOf({ OneShot: [dda.gather, loads.directRooted] });

export const CANDIDATES: Readonly<Partial<Record<Kind, readonly Candidate[]>>> = {
  [Kind.AllReduce]: listOf({
    OneShot: [dda.oneShotAllReduce, loads.directAll],
    TwoShot: [dda.twoShotAllReduce, both(loads.directBlocks, loads.directBlocks)],
    Doubling: [doubling.allReduce, loads.doubling],
    Ring: [ring.allReduce, thereAndBack(loads.ring)],
    Hierarchical: [pat.hierarchicalAllReduce, thereAndBack(loads.circleOfShares)],
    Tree: [tree.allReduce, thereAndBack(loads.trees(2))],
    Chain: [chain.allReduce, thereAndBack(inRankOrder)],
  }),
  [Kind.Reduce]: listOf({
    OneShot: [dda.oneShotReduce, loads.directRooted],
    TwoShot: [dda.twoShotReduce, both(loads.directBlocks, loads.directBlocks)],
    Ring: [ring.reduce, partial(loads.line(false))],
    Hierarchical: [tree.reduce, partial(loads.trees(1))],
    Chain: [chain.reduce, thereAndBack(inRankOrder)],
  }),
  [Kind.ReduceScatter]: listOf({
    OneShot: [dda.reduceScatter, loads.directBlocks],
    PAT: [pat.reduceScatter, partial(loads.pat)],
    Ring: [ring.reduceScatter, partial(loads.ring)],
    Hierarchical: [pat.hierarchicalReduceScatter, partial(loads.circleOfBlocks)],
    Chain: [chain.reduceScatter, thereAndBack(inRankOrder)],
  }),
  [Kind.Broadcast]: listOf({
    OneShot: [dda.broadcast, greeted(loads.directRooted)],
    Ring: [ring.broadcast, greeted(loads.line(false))],
    Hierarchical: [tree.broadcast, both(loads.trees(1), empty(loads.trees(1)))],
  }),
  [Kind.AllGather]: listOf({
    OneShot: [dda.allGather, loads.directBlocks],
    PAT: [pat.allGather, loads.pat],
    Ring: [ring.allGather, loads.ring],
    Hierarchical: [pat.hierarchicalAllGather, loads.circleOfBlocks],
  }),
  [Kind.Scan]: listOf({ OneShot: [dda.scan, loads.directAll], Chain: [chain.scan, scanning] }),
  [Kind.ExclusiveScan]: listOf({
    OneShot: [dda.exclusiveScan, loads.directAll],
    Chain: [chain.exclusiveScan, both(scanning, inRankOrder)],
  }),
  [Kind.Barrier]: listOf({ OneShot: [dda.barrier, loads.directAll], Doubling: [doubling.barrier, loads.doubling] }),
  [Kind.Split]: listOf({
    OneShot: [dda.allGather, loads.directBlocks],
    Hierarchical: [pat.hierarchicalAllGather, loads.circleOfBlocks],
  }),
  [Kind.Gather]: GATHER,
  [Kind.GatherValue]: GATHER,
  [Kind.Scatter]: listOf({ OneShot: [dda.scatter, greeted(loads.directRooted)] }),
  [Kind.AllToAll]: listOf({ OneShot: [dda.allToAll, loads.directAll] }),
  [Kind.BroadcastValue]: listOf({ OneShot: [dda.broadcast, greeted(loads.directRooted)] }),
  [Kind.AllGatherValue]: listOf({ OneShot: [dda.allGather, loads.directAll] }),
  [Kind.Refused]: listOf({ OneShot: [() => [], loads.directAll] }),
};
