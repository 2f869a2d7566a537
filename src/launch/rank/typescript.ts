import Module from 'node:module';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { register as registerRequire } from 'tsx/cjs/api';
import { register as registerImport } from 'tsx/esm/api';
import { initialize, resolve } from './typescript-hooks.js';

const HOOKS = new URL('./typescript-hooks.js', import.meta.url);

/**
 * Lets this thread load TypeScript, and returns the path to run in order to make `file` the main module. Node picks
 * the main module's loader before it asks any hook, so an ES module stands in for the file until it is resolved.
 */
export function enableTypeScript(file: string): string {
  registerRequire();
  registerImport();
  const script = pathToFileURL(file).href;
  // Node 20 has only `register`, and Node 26 warns of its use.
  const { registerHooks } = Module as { registerHooks?: (hooks: object) => void };
  initialize(script);
  if (registerHooks) registerHooks({ resolve });
  else Module.register(HOOKS, { data: script });
  return file.endsWith('.cts') ? file : fileURLToPath(HOOKS);
}
