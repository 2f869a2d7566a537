// A user's project outside the checkout, with tsccl installed in it.
import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after } from 'node:test';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** What `npm run` and the test runner have set is not for a user's commands. */
const ENV = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^(NODE_TEST_CONTEXT|npm_config_local_prefix)$/.test(name)),
);

export class Project {
  folder = mkdtempSync(join(tmpdir(), 'tsccl-user-'));

  constructor() {
    after(() => rmSync(this.folder, { recursive: true }));
    this.write('package.json', '{ "private": true, "type": "module" }');
  }

  write(name, text) {
    writeFileSync(join(this.folder, name), text);
  }

  /** Resolves with the output of a command that succeeds. */
  async run([command, ...args], env) {
    const options = { cwd: this.folder, env: { ...ENV, ...env }, timeout: 600_000 };
    const { stdout } = await promisify(execFile)(command, args, options).catch((error) => {
      throw new Error(`${error.message}${error.stdout}`);
    });
    return stdout;
  }

  async installTarball() {
    const name = await this.run(['npm', 'pack', '--silent', '--ignore-scripts', ROOT]);
    await this.run(['npm', 'install', `./${name.trim().split('\n').at(-1)}`]);
  }

  /** With the libraries' own declarations, which a user may not skip. */
  async checkTypes(...files) {
    const compilerOptions = {
      strict: true,
      module: 'nodenext',
      target: 'es2022',
      lib: ['es2023', 'esnext.disposable'],
      noEmit: true,
    };
    this.write('tsconfig.json', JSON.stringify({ compilerOptions, files }));
    await this.run([join(ROOT, 'node_modules/.bin/tsc')]);
  }
}
