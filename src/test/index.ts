/// <reference types="node" preserve="true" />
export type { TestContext } from './context.js';
export { defineTest, type TestCase } from './define.js';
export type { Guard } from './guards.js';
export { type LogCapture, logHasLineContainingBoth } from './logs.js';
export { test } from './node-test.js';
export type { NodeRanks, Placement } from './nodes.js';
export type { TestOptions } from './options.js';
export type { Verdict } from './outcome.js';
export { fillPattern, findWrong, type Pattern, type VerifyOptions, verifyPattern } from './patterns.js';
export type { TestBody } from './rank-run.js';
export { isPowerOfTwo, type Requirements } from './requirements.js';
export { TRANSPORT_SIZES, type TransportBuffers, type TransportFixture } from './transport-fixture.js';
