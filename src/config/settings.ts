import { existsSync, readFileSync } from 'node:fs';
import { Logger, Subsystem } from '../log/logger.js';
import { agreedSettings } from './agreement.js';
import { readConfFiles } from './conf-files.js';
import type { NetworkSettings } from './network.js';
import { type Given, parseConfig, type ResolvedConfig } from './options.js';
import type { AlgorithmName, ProtocolName, TunedCollective } from './selection.js';
import { SETTING_LIST, type Values } from './table.js';
import { ignoredVariables, readValues } from './values.js';

export { checkAgreement } from './agreement.js';
export type { NetworkSettings } from './network.js';
export type { Config, ResolvedConfig } from './options.js';
export type { ProtocolName, TunedCollective } from './selection.js';

/** What decides how ranks find each other. */
export interface MeetingSettings extends Pick<Values, 'commId' | 'secret' | 'launcher'> {
  readonly network: NetworkSettings;
}

/** Everything that config, environment and conf files decide for one communicator. */
export interface Settings extends MeetingSettings {
  /** What `comm.config` shows. Frozen. */
  readonly config: ResolvedConfig;
  /** What callers set, for a child's config to merge over. */
  readonly given: Given;
  readonly log: Logger;
  /** Milliseconds to wait for the other ranks to join. */
  readonly initTimeout: number;
  readonly channels: number;
  /** The most thread blocks for each rank: `maxCTAs` if somebody set it, or else Infinity. */
  readonly maxBlocks: number;
  /** The names allowed for each collective, whether or not they implement it. */
  readonly algorithms: Readonly<Record<TunedCollective, readonly AlgorithmName[]>>;
  readonly protocols: Readonly<Record<TunedCollective, readonly ProtocolName[]>>;
  readonly ddaEnabled: boolean;
  /** The largest message for DDA, in bytes. */
  readonly ddaThreshold: number;
  /** `auto` allows PAT only where each node has one rank. */
  readonly pat: 'off' | 'on' | 'auto';
  readonly patLazyInit: boolean;
  readonly p2p: boolean;
  readonly shm: boolean;
  /** Staging bytes for each peer and channel, a multiple of 1024; undefined leaves the choice to the library. */
  readonly bufferBytes: number | undefined;
  /** Only ranks with the same one try to share memory. */
  readonly hostId: string;
  /** The network that a job of several nodes asks for. */
  readonly net: string;
  /** Milliseconds after which a host that acknowledges nothing counts as lost. */
  readonly heartbeatTimeout: number;
  readonly runtimeConnect: boolean;
  readonly localRegister: boolean;
  /** Undefined unless the latency profiler is on. */
  readonly profiler:
    | { readonly recordMax: number; readonly maxDumpSize: number; readonly dumpIntervalSeconds: number }
    | undefined;
  /** The file for the timeline of calls, if one is wanted. */
  readonly trace: string | undefined;
  /** The settings on which all ranks must agree, for {@link checkAgreement}. */
  readonly agreed: Record<string, string>;
}

const DEFAULT_INIT_TIMEOUT = 120_000;
const BOOT_ID = '/proc/sys/kernel/random/boot_id';
/** Equal for processes under one running kernel; empty where that does not say. */
export const BOOT = existsSync(BOOT_ID) ? readFileSync(BOOT_ID, 'utf8').trim() : '';

function openLog(values: Values): Logger {
  return new Logger({
    level: values.logLevel,
    subsystems: values.logSubsystems,
    file: values.logFile,
    timestampLevels: values.timestampLevels,
    timestampFormat: values.timestampFormat,
    infoAfterWarning: values.infoAfterWarning,
  });
}

function resolvedConfig(values: Values, { device }: Given): ResolvedConfig {
  return Object.freeze({
    name: values.name,
    timeout: values.timeout,
    deterministic: values.deterministic,
    minCTAs: values.minCTAs,
    maxCTAs: values.maxCTAs,
    trafficClass: values.trafficClass,
    launchOrderImplicit: values.launchOrderImplicit,
    algorithm: values.algorithm.text,
    protocol: values.protocol.text,
    device,
  });
}

const MEETING_KEYS: (keyof Values)[] = ['interfaces', 'family', 'ports', 'commId', 'secret', 'launcher'];

function meetingSettings({ interfaces, family, ports, commId, secret, launcher }: Values): MeetingSettings {
  return { network: { interfaces, family, ports }, commId, secret, launcher };
}

/** Reads those settings alone, and logs nothing. */
export function readMeetingSettings(): MeetingSettings {
  const { definitions } = readConfFiles(process.env.NCCL_CONF_FILE);
  const list = SETTING_LIST.filter(([key]) => MEETING_KEYS.includes(key));
  return meetingSettings(readValues({}, definitions, list).values);
}

/**
 * Reads the settings of a new communicator, and logs where they came from.
 * @param config The caller's {@link Config}, unchecked.
 * @param parent For a child communicator: `config` merges over what the parent's caller gave.
 * @throws `InvalidArgument` for a bad config, `InvalidUsage` for a malformed variable or conf file.
 */
export function resolveSettings(config: unknown, parent?: Settings): Settings {
  const given = { ...parent?.given, ...parseConfig(config) };
  const { definitions, warnings } = readConfFiles(process.env.NCCL_CONF_FILE);
  const { values, explicit, notes } = readValues(given, definitions);
  if (values.minCTAs > values.maxCTAs) {
    notes.push(`minCTAs ${values.minCTAs} is larger than maxCTAs ${values.maxCTAs}, setting it to ${values.maxCTAs}`);
    values.minCTAs = values.maxCTAs;
  }
  const channels = Math.min(Math.max(values.minCTAs, values.minChannels), values.maxCTAs, values.maxChannels);

  const log = openLog(values);
  for (const warning of warnings) log.warn(warning);
  if (log.enabled(Subsystem.ENV)) {
    for (const line of [...notes, ...ignoredVariables(definitions)]) log.info(Subsystem.ENV, line);
  }

  return {
    ...meetingSettings(values),
    config: resolvedConfig(values, given),
    given,
    log,
    initTimeout: explicit.has('timeout') ? values.timeout : DEFAULT_INIT_TIMEOUT,
    channels,
    maxBlocks: explicit.has('maxCTAs') ? values.maxCTAs : Infinity,
    algorithms: values.algorithm.allowed,
    protocols: values.protocol.allowed,
    ddaEnabled: values.ddaEnable && values.ddaThreshold !== 0,
    ddaThreshold: values.ddaThreshold < 0 ? Infinity : values.ddaThreshold,
    pat: (['off', 'on'] as const)[values.patEnable] ?? 'auto',
    patLazyInit: values.patLazyInit,
    p2p: !values.p2pDisable && values.p2pLevel !== 'LOC' && values.p2pLevel !== '0',
    shm: !values.shmDisable,
    bufferBytes: values.bufferBytes,
    hostId: values.hostId ?? BOOT,
    net: values.net,
    heartbeatTimeout: values.heartbeatTimeout,
    runtimeConnect: values.runtimeConnect,
    localRegister: values.localRegister,
    profiler: values.profiler
      ? {
          recordMax: values.profilerRecordMax,
          maxDumpSize: values.profilerMaxDumpSize,
          dumpIntervalSeconds: values.profilerDumpInterval,
        }
      : undefined,
    trace: values.trace,
    agreed: { ...agreedSettings(values, channels), device: given.device === undefined ? 'unset' : 'set' },
  };
}

/** One rank's settings, where the ranks of a thread each have a device. */
export function onDevice(settings: Settings, device: Given['device']): Settings {
  return { ...settings, config: Object.freeze({ ...settings.config, device }), given: { ...settings.given, device } };
}
