/// <reference types="node" preserve="true" />
export { createUniqueId } from './bootstrap/unique-id.js';
export type { Communicator } from './communicator/communicator.js';
export { group, groupSync } from './communicator/group.js';
export type { GrowOptions } from './communicator/grow.js';
export { type InitOptions, init, initAll } from './communicator/init.js';
export type { ShrinkOptions } from './communicator/shrink.js';
export type { SplitOptions } from './communicator/split.js';
export { Stream, type StreamEvent } from './communicator/stream.js';
export type * from './communicator/types.js';
export type { DeviceChoice } from './config/options.js';
export type { Config, ResolvedConfig } from './config/settings.js';
export { CollectiveError, type ErrorCode } from './errors/collective-error.js';
export { decode, encode } from './kernels/codec.js';
export type { DType, ReduceOp } from './kernels/table.js';
export { type LaunchOptions, launch } from './launch/launch.js';
