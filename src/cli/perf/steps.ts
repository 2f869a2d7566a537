import { type Communicator, group, groupSync } from '../../index.js';

/** A piece of work in both call forms. The steps of one call run one after another. */
export interface Step {
  readonly sync: () => unknown;
  readonly promise: () => unknown;
}

type WithoutSync<Name> = Name extends `${infer Base}Sync` ? Base : never;
type Operation = WithoutSync<keyof Communicator>;

/** One operation of a communicator, with its arguments. */
export function call(comm: Communicator, name: Operation, ...args: unknown[]): Step {
  const bound = (method: unknown) => (method as (...args: unknown[]) => unknown).bind(comm, ...args);
  return { sync: bound(comm[`${name}Sync`]), promise: bound(comm[name]) };
}

/** Work on this rank alone. */
export function local(work: () => unknown): Step {
  return { sync: work, promise: work };
}

/** Steps that start together, as a group. */
export function together(steps: readonly Step[]): Step {
  if (steps.length === 1) return steps[0];
  const startAll = () => {
    for (const step of steps) step.promise();
  };
  return { sync: () => groupSync(startAll), promise: () => group(startAll) };
}
