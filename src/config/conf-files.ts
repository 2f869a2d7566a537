import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { CollectiveError } from '../errors/collective-error.js';

/** A variable's text, and for one from a conf file its place there, as `path:line`. */
export interface Definition {
  readonly text: string;
  readonly place?: string;
}

/** What the conf files hold. */
interface ConfFiles {
  /** The first definition of each variable. */
  readonly definitions: Map<string, Definition>;
  /** A warning for each file or line that was skipped. */
  readonly warnings: string[];
}

const ASSIGNMENT = /^(?:export\s+)?(\w+)\s*=(.*)$/;
const QUOTED = /^\s*(["'])(.*?)\1\s*(?:#.*)?$/;

function parseValue(name: string, written: string, place: string): string {
  const quoted = QUOTED.exec(written)?.[2];
  if (quoted !== undefined) return quoted;
  if (/^\s*["']/.test(written)) {
    throw new CollectiveError('InvalidUsage', `${name} (${place}) opens a quote, so it must end with the same quote`);
  }
  return written.replace(/\s#.*/, '').trim();
}

function parseFile(path: string, content: string, { definitions, warnings }: ConfFiles): void {
  if (content.includes('\0')) {
    throw new CollectiveError('InvalidUsage', `The conf file ${path} is not UTF-8 text; save it as UTF-8`);
  }
  for (const [index, written] of content.split(/\r\n?|\n/).entries()) {
    const line = written.trim(); // also drops a byte order mark
    if (line === '' || line.startsWith('#')) continue;
    const place = `${path}:${index + 1}`;
    const [, name, value = ''] = ASSIGNMENT.exec(line) ?? [];
    if (name === undefined) warnings.push(`Skipping ${place}, which is not NAME=VALUE`);
    else if (name === 'NCCL_CONF_FILE') warnings.push(`Skipping ${place}: only the environment can set ${name}`);
    else if (!definitions.has(name)) definitions.set(name, { text: parseValue(name, value, place), place });
  }
}

function userFiles(): string[] {
  try {
    // A worker thread may have been given its own HOME, which homedir() does not see.
    const home = process.env.HOME || homedir();
    return [`${home}/.nccl.conf`, `${home}/.rccl.conf`];
  } catch {
    return []; // a user with no home, as in some containers
  }
}

/** Reads the user's conf files, or the one `chosen` in their place, and then the system's. */
export function readConfFiles(chosen: string | undefined): ConfFiles {
  const files: ConfFiles = { definitions: new Map(), warnings: [] };
  for (const path of [...(chosen ? [chosen] : userFiles()), '/etc/nccl.conf', '/etc/rccl.conf']) {
    if (path !== chosen && !existsSync(path)) continue;
    let content: string;
    try {
      content = readFileSync(path, 'utf8');
    } catch (error) {
      files.warnings.push(`Skipping the conf file ${path} (${(error as Error).message})`);
      continue;
    }
    parseFile(path, content, files);
  }
  return files;
}
