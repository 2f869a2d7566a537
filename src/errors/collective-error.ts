/** What kind of failure a {@link CollectiveError} reports. */
export type ErrorCode =
  | 'InvalidArgument'
  | 'InvalidUsage'
  | 'Mismatch'
  | 'RemoteError'
  | 'Timeout'
  | 'Aborted'
  | 'SystemError'
  | 'DeviceError'
  | 'InternalError';

/** The error that every tsccl call fails with. */
export class CollectiveError extends Error {
  readonly code: ErrorCode;
  /** The ranks at fault; empty when the fault is the caller's own. */
  readonly ranks: readonly number[];

  constructor(code: ErrorCode, message: string, options: { ranks?: readonly number[]; cause?: unknown } = {}) {
    super(message, options);
    this.code = code;
    this.ranks = options.ranks ?? [];
  }

  static {
    CollectiveError.prototype.name = 'CollectiveError';
  }
}
