// The executor: the part of the engine that touches messages. It keeps to the subset of TypeScript that
// AssemblyScript compiles, because a flag costs 10 ns through JavaScript's `Atomics` and next to nothing from here.
export { advance } from './advance.js';
export { landingStep, refuseLeftover, stepAfter } from './arrival.js';
export { noteCore } from './crowding.js';
export { exchange } from './exchange.js';
