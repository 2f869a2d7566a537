import { LEVELS, type Level, Subsystem } from '../log/logger.js';
import { flag, type Grammar, integer, listOf, oneOf, strictFlag, text } from './grammar.js';
import { hostAndPort, interfaceFilter, LAUNCHERS, portRange, secretText } from './network.js';
import { ALGORITHMS, PROTOCOLS, selectionOf, unrestricted } from './selection.js';

/** The most channels that a communicator can have. */
const MAX_CHANNELS = 32;

/** The definition of one setting. */
export interface Setting<T> {
  /** The value when nobody sets it. */
  readonly default: T;
  /** The variables that set it, of which the first wins, and how they are written. */
  readonly variable?: { readonly names: readonly string[]; readonly grammar: Grammar<T> };
  /** Present if the setting's key is also a config key: its label in the log, and what it takes. */
  readonly option?: { readonly label: string; readonly grammar: Grammar<T, unknown> };
  /** A variable below this is logged and ignored. */
  readonly ignoreBelow?: number;
  /** Keeps the value out of logs and errors. */
  readonly hidden?: boolean;
  /** Moves a value to the nearest one that can be used; a change is logged. */
  limit?(value: NonNullable<T>): T;
}

const setting = <T>(definition: Setting<T>) => definition;
const variable = <T>(name: string, grammar: Grammar<T>, ...aliases: string[]) => ({
  names: [name, ...aliases],
  grammar,
});
/** A setting that has one variable and no config key. */
const plain = <T, const Default extends T | undefined>(name: string, grammar: Grammar<T>, fallback: Default) =>
  setting<T | Default>({ variable: variable(name, grammar), default: fallback });

const option = <T>(label: string, expected: string, parse: Grammar<T, unknown>['parse']) => ({
  label,
  grammar: { expected, parse },
});
const textOption = <T>(label: string, { expected, parse }: Grammar<T>) =>
  option(label, expected, (value, refuse) => (typeof value === 'string' ? parse(value, refuse) : refuse()));
const numberOption = (label: string, expected: string, valid: (value: number) => boolean) =>
  option(label, expected, (value, refuse) => (typeof value === 'number' && valid(value) ? value : refuse()));
const flagOption = (label: string) =>
  option(label, 'true or false', (value, refuse) =>
    typeof value === 'boolean' || value === 0 || value === 1 ? Boolean(value) : refuse(),
  );

const clamp = (value: number, min: number, max: number) => Math.min(Math.max(value, min), max);
const toChannelCount = (value: number) => clamp(value, 1, MAX_CHANNELS);

const anyInteger = integer('an integer');
const positive = integer('a positive integer', 1);
const finiteTimeout = integer('a positive number of milliseconds, or Infinity', 1);
const timeout: Grammar<number> = {
  expected: finiteTimeout.expected,
  parse: (input, refuse) => (/^\s*inf(inity)?\s*$/i.test(input) ? Infinity : finiteTimeout.parse(input, refuse)),
};
const algorithms = selectionOf(ALGORITHMS);
const protocols = selectionOf(PROTOCOLS);
/** The digits are NCCL's older spelling of the same distances. */
const p2pLevel = oneOf(['LOC', 'NVL', 'PIX', 'PXB', 'PHB', 'SYS', '0', '1', '2', '3', '4', '5']);
const subsystems = listOf(Object.keys(Subsystem) as (keyof typeof Subsystem)[]);

const ctas = (name: string, label: string, fallback: number) =>
  setting({
    variable: variable(name, anyInteger),
    option: numberOption(label, positive.expected, (value) => Number.isInteger(value) && value > 0),
    default: fallback,
    ignoreBelow: 1,
    limit: toChannelCount,
  });

/** Every setting. docs/settings.md is tested against this table. */
export const SETTINGS = {
  name: setting<string | undefined>({ option: textOption('Comm name', text), default: undefined }),
  timeout: setting({
    variable: variable('TSCCL_TIMEOUT', timeout),
    option: numberOption('Timeout', timeout.expected, (value) => value > 0),
    default: 600_000,
  }),
  deterministic: setting({
    variable: variable('TSCCL_DETERMINISTIC', strictFlag),
    option: flagOption('Deterministic'),
    default: false,
  }),
  minCTAs: ctas('NCCL_MIN_CTAS', 'Min CTAs', 1),
  maxCTAs: ctas('NCCL_MAX_CTAS', 'Max CTAs', MAX_CHANNELS),
  trafficClass: setting<number | undefined>({
    option: numberOption('Traffic class', 'an integer from 0 to 255', (value) => value === (value & 0xff)),
    default: undefined,
  }),
  launchOrderImplicit: setting({
    variable: variable('NCCL_LAUNCH_ORDER_IMPLICIT', flag),
    option: flagOption('Launch order implicit'),
    default: false,
  }),
  algorithm: setting({
    variable: variable('NCCL_ALGO', algorithms),
    option: textOption('Algorithm', algorithms),
    default: unrestricted(ALGORITHMS),
  }),
  protocol: setting({
    variable: variable('NCCL_PROTO', protocols),
    option: textOption('Protocol', protocols),
    default: unrestricted(PROTOCOLS),
  }),

  minChannels: setting({
    variable: variable('NCCL_MIN_NCHANNELS', anyInteger, 'NCCL_MIN_NRINGS'),
    default: 1,
    limit: toChannelCount,
  }),
  maxChannels: setting({
    variable: variable('NCCL_MAX_NCHANNELS', anyInteger, 'NCCL_MAX_NRINGS'),
    default: MAX_CHANNELS,
    limit: toChannelCount,
  }),
  bufferBytes: setting<number | undefined>({
    variable: variable('NCCL_BUFFSIZE', integer('a number of bytes', 0)),
    default: undefined,
    // Whole KiB, so that each of the 8 slots is a multiple of 128 bytes.
    limit: (bytes) => clamp(bytes - (bytes % 1024), 4 * 1024, 16 * 1024 * 1024),
  }),
  ddaEnable: plain('RCCL_DDA_ENABLE', flag, true),
  ddaThreshold: plain('RCCL_DDA_THRESHOLD', integer('a number of bytes, or -1', -1), -1),
  patEnable: plain('NCCL_PAT_ENABLE', integer('0, 1 or 2', 0), 2),
  patLazyInit: plain('NCCL_PAT_LAZY_INIT', flag, true),
  p2pDisable: plain('NCCL_P2P_DISABLE', strictFlag, false),
  p2pLevel: plain('NCCL_P2P_LEVEL', p2pLevel, 'SYS'),
  shmDisable: plain('NCCL_SHM_DISABLE', strictFlag, false),
  hostId: plain('NCCL_HOSTID', text, undefined),
  heartbeatTimeout: plain('TSCCL_HEARTBEAT_TIMEOUT', timeout, 30_000),
  runtimeConnect: plain('NCCL_RUNTIME_CONNECT', flag, true),
  localRegister: plain('NCCL_LOCAL_REGISTER', flag, true),

  net: plain('NCCL_NET', text, 'Socket'),
  interfaces: plain('NCCL_SOCKET_IFNAME', interfaceFilter, undefined),
  family: plain('NCCL_SOCKET_FAMILY', oneOf(['AF_INET', 'AF_INET6'] as const), undefined),
  ports: plain('TSCCL_PORT_RANGE', portRange, undefined),
  commId: plain('NCCL_COMM_ID', hostAndPort, undefined),
  secret: { ...plain('TSCCL_SECRET', secretText, undefined), hidden: true },
  launcher: plain('TSCCL_LAUNCHER', oneOf(LAUNCHERS), 'auto'),

  profiler: plain('RCCL_LATENCY_PROFILER', strictFlag, false),
  profilerRecordMax: plain('NCCL_COLLTRACE_RECORD_MAX', positive, 100),
  profilerMaxDumpSize: plain('NCCL_COLLTRACE_MAX_DUMP_SIZE', positive, 20),
  profilerDumpInterval: plain('NCCL_COLLTRACE_DUMP_INTERVAL_SEC', integer('a number of seconds', 0), 300),

  trace: plain('TSCCL_TRACE', text, undefined),

  logLevel: plain('NCCL_DEBUG', oneOf(LEVELS), 'ERROR'),
  logSubsystems: plain('NCCL_DEBUG_SUBSYS', subsystems, ['INIT', 'ENV', 'BOOTSTRAP']),
  logFile: plain('NCCL_DEBUG_FILE', text, undefined),
  timestampLevels: plain('NCCL_DEBUG_TIMESTAMP_LEVELS', listOf<Level>(LEVELS.slice(1)), ['WARN']),
  timestampFormat: plain('NCCL_DEBUG_TIMESTAMP_FORMAT', text, '[%F %T] '),
  infoAfterWarning: plain('NCCL_WARN_ENABLE_DEBUG_INFO', flag, false),
  confFile: plain('NCCL_CONF_FILE', text, undefined),
};

/** The value of every setting. */
export type Values = { [Key in keyof typeof SETTINGS]: (typeof SETTINGS)[Key]['default'] };

/** The table as a list, for code that treats all settings alike. */
export const SETTING_LIST = Object.entries(SETTINGS) as [keyof Values, Setting<unknown>][];
