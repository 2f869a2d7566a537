import { CollectiveError } from '../errors/collective-error.js';
import { show } from '../errors/invalid.js';
import type { Definition } from './conf-files.js';
import type { Grammar } from './grammar.js';
import { SETTING_LIST, type Setting, type Values } from './table.js';

type Definitions = ReadonlyMap<string, Definition>;

/** The outcome of applying config, conf files and environment to the table. */
export interface Reading {
  readonly values: Values;
  /** The settings that somebody set. */
  readonly explicit: ReadonlySet<keyof Values>;
  /** Lines for the log, which cannot be opened until its own settings have been read. */
  readonly notes: string[];
}

const VARIABLES = new Set(SETTING_LIST.flatMap(([, { variable }]) => variable?.names ?? []));

const at = (place: string | undefined) => (place ? ` (${place})` : '');

/** A value as the log shows it. */
function render(value: unknown): string {
  if (typeof value === 'boolean') return value ? '1' : '0';
  return String(typeof value === 'object' && value !== null && 'text' in value ? value.text : value);
}

/** The first of `names` that is set. A blank variable is unset, but still hides a conf file's value. */
function lookUp(names: readonly string[], files: Definitions): (Definition & { name: string }) | undefined {
  for (const name of names) {
    const text = process.env[name];
    const definition = text === undefined ? files.get(name) : { text };
    if (definition?.text.trim()) return { name, ...definition };
  }
  return undefined;
}

function parseVariable(grammar: Grammar<unknown>, subject: string, text: string, hidden = false): unknown {
  return grammar.parse(text, (problem) => {
    const message = `${subject} must be ${grammar.expected}${problem ? ` (${problem})` : ''}`;
    throw new CollectiveError('InvalidUsage', hidden ? message : `${message}; got ${show(text)}`);
  });
}

/** One setting's value; undefined if nobody set it. */
function readSetting(key: string, setting: Setting<unknown>, given: unknown, files: Definitions, notes: string[]) {
  const { option, variable, ignoreBelow, hidden, limit } = setting;
  let value = given;
  let source = key;
  if (given !== undefined) notes.push(`Comm config ${option?.label} set to ${render(given)}`);

  const found = variable && lookUp(variable.names, files);
  if (found) {
    const { name, text, place } = found;
    const parsed = parseVariable(variable.grammar, name + at(place), text, hidden);
    const to = hidden ? '' : ` to ${typeof parsed === 'number' ? parsed : text}`;
    notes.push(`${name} set by environment${to}.${at(place)}`);
    if (ignoreBelow !== undefined && Number(parsed) < ignoreBelow) {
      notes.push(`${name} ${parsed} is too low, leaving it set at ${given ?? setting.default}`);
    } else {
      value = parsed;
      source = name;
    }
  }

  if (value === undefined || value === null || !limit) return value;
  const limited = limit(value);
  if (limited !== value) notes.push(`${source} ${value} cannot be used, setting it to ${limited}`);
  return limited;
}

/** Gives every setting its value: from the environment, else a conf file, else the caller, else its default. */
export function readValues(given: Partial<Values>, files: Definitions, list = SETTING_LIST): Reading {
  const values: Record<string, unknown> = {};
  const explicit = new Set<keyof Values>();
  const notes: string[] = [];
  for (const [key, setting] of list) {
    const value = readSetting(key, setting, given[key], files, notes);
    if (value !== undefined) explicit.add(key);
    values[key] = value ?? setting.default;
  }
  return { values: values as Values, explicit, notes };
}

/** A log line for each variable that was meant for this library but is not in the table. Values may be secret. */
export function ignoredVariables(files: Definitions): string[] {
  const inEnvironment = Object.keys(process.env).filter((name) => /^[NR]CCL_/.test(name));
  return [...new Set([...inEnvironment, ...files.keys()])]
    .filter((name) => !VARIABLES.has(name))
    .map((name) => `${name}${at(files.get(name)?.place)} is ignored: it is not a tsccl setting`);
}
