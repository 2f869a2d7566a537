// What the executor asks of the thread that runs it; see ../executor.ts.

export declare function reduce(
  kernel: i32,
  table: i32,
  sources: i32,
  targets: i32,
  count: i32,
  partialSources: i32,
  partialTargets: i32,
  divisor: i32,
): void;
export declare function scale(type: i32, target: i32, source: i32, count: i32, factor: f64): void;
/** Unlike everything else, these four take addresses in the process and not in the window. */
export declare function memcpy(target: f64, source: f64, bytes: i32): void;
export declare function send(fd: i32, address: f64, bytes: i32): i32;
export declare function sendParts(fd: i32, parts: f64, count: i32): i32;
export declare function receive(fd: i32, address: f64, bytes: i32): i32;
export declare function awaitUnsent(fd: i32, again: boolean): i32;
export declare const base: f64;
export declare function yieldCore(): void;
export declare function currentCore(): i32;
export declare function ring(bell: i32): void;
export declare function reachFar(neighbour: i32, offset: f64, bytes: i32): f64;
export declare function allocateOutput(op: i32, count: f64): boolean;
export declare function startTiming(op: i32): void;
export declare function endTiming(op: i32): void;
