import { createRequire } from 'node:module';
import { hostname } from 'node:os';
import { resolve } from 'node:path';
import { threadId } from 'node:worker_threads';
import { writeLog } from './output.js';
import { formatTimestamp } from './timestamp.js';

/** The parts of the library that INFO lines are filed under, as bits of a mask. */
export const Subsystem = {
  INIT: 0x1,
  COLL: 0x2,
  P2P: 0x4,
  SHM: 0x8,
  NET: 0x10,
  GRAPH: 0x20,
  TUNING: 0x40,
  ENV: 0x80,
  ALLOC: 0x100,
  CALL: 0x200,
  PROXY: 0x400,
  NVLS: 0x800,
  BOOTSTRAP: 0x1000,
  REG: 0x2000,
  PROFILE: 0x4000,
  RAS: 0x8000,
  DESTROY: 0x10000,
  ALLOC_HOST: 0x20000,
  VERBS: 0x40000,
} as const;

/** The log levels, quietest first; each includes those before it. */
export const LEVELS = ['NONE', 'ERROR', 'VERSION', 'WARN', 'INFO', 'ABORT', 'TRACE'] as const;
export type Level = (typeof LEVELS)[number];

/** What a {@link Logger} shows, and where. */
interface LogOptions {
  readonly level: Level;
  readonly subsystems: readonly (keyof typeof Subsystem)[];
  /** A path in which `%h` is the host name, `%p` the process id and `%%` a percent sign; stderr if undefined. */
  readonly file: string | undefined;
  readonly timestampLevels: readonly Level[];
  readonly timestampFormat: string;
  /** Whether the first warning shown raises the level to INFO. */
  readonly infoAfterWarning: boolean;
}

const HOST = hostname().replace(/\..*/, '');
/** The bracket is where NCCL puts the device index. */
const ORIGIN = `${HOST}:${process.pid}:${threadId} [0]`;
const FILE_FIELDS: Record<string, string> = { '%h': HOST, '%p': String(process.pid), '%%': '%' };

/** The destinations that this thread has written the version to. */
const versioned = new Set<string | undefined>();

/** Where `method` was called from, as `file:line (function)`. */
function callerOf(method: (message: string) => void): string {
  const trace = { stack: '' };
  Error.captureStackTrace(trace, method);
  const frame = /^\s*at (?:(.+?) \()?.*?([^/\n]+:\d+):\d+\)?$/m.exec(String(trace.stack));
  return `${frame?.[2] ?? 'unknown:0'} (${frame?.[1] ?? 'anonymous'})`;
}

/** Writes log lines in NCCL's format, each whole and before the call returns. It holds nothing that needs closing. */
export class Logger {
  readonly #options: LogOptions;
  readonly #subsystems: number;
  #level: Level;
  #file: string | undefined;

  constructor(options: LogOptions) {
    this.#options = options;
    this.#subsystems = options.subsystems.reduce((mask, name) => mask | Subsystem[name], 0);
    this.#level = options.level;
    this.#file = options.file && resolve(options.file.replace(/%./g, (field) => FILE_FIELDS[field] ?? field));
  }

  /** Whether INFO lines are shown for any of these {@link Subsystem} bits. A warning can turn this on. */
  enabled(subsystems: number): boolean {
    return (this.#subsystems & subsystems) !== 0 && this.#shows('INFO');
  }

  /** Whether they are, or would be after a warning. */
  mayBeEnabled(subsystems: number): boolean {
    return (this.#subsystems & subsystems) !== 0 && (this.#shows('INFO') || this.#options.infoAfterWarning);
  }

  /** An INFO line, shown if any of its {@link Subsystem} bits is selected. */
  info(subsystems: number, message: string): void {
    if (this.enabled(subsystems)) this.#write(`${this.#prefix('INFO')} NCCL INFO ${message}\n`);
  }

  /** A warning, shown at level WARN and above. */
  warn(message: string): void {
    if (this.#shows('WARN')) this.#warn(callerOf(this.warn), message);
  }

  /** A warning that users see without asking: only level NONE hides it. */
  alert(message: string): void {
    if (this.#shows('ERROR')) this.#warn(callerOf(this.alert), message);
  }

  /** The library's version, at level VERSION and above; once, however many communicators follow. */
  version(): void {
    if (!this.#shows('VERSION') || versioned.has(this.#file)) return;
    versioned.add(this.#file);
    const line = `NCCL version ${createRequire(import.meta.url)('../../package.json').version}+tsccl\n`;
    this.#write(this.#shows('INFO') ? `${this.#prefix('INFO')} NCCL INFO ${line}` : line);
  }

  #shows(level: Level): boolean {
    return LEVELS.indexOf(this.#level) >= LEVELS.indexOf(level);
  }

  #prefix(level: Level): string {
    const { timestampLevels, timestampFormat } = this.#options;
    return timestampLevels.includes(level) ? formatTimestamp(timestampFormat) + ORIGIN : ORIGIN;
  }

  #warn(caller: string, message: string): void {
    this.#write(`\n${this.#prefix('WARN')} ${caller} NCCL WARN ${message}\n`);
    if (this.#options.infoAfterWarning && !this.#shows('INFO')) this.#level = 'INFO';
  }

  #write(text: string): void {
    try {
      writeLog(this.#file, text);
    } catch (error) {
      this.#file = undefined;
      this.alert(`Cannot write to NCCL_DEBUG_FILE (${(error as Error).message}); logging to stderr instead`);
      writeLog(undefined, text);
    }
  }
}
