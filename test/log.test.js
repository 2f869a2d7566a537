import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { hostname, tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterEach, beforeEach, test } from 'node:test';
import { resolveSettings } from '../dist/config/settings.js';
import { Subsystem } from '../dist/log/logger.js';
import { formatTimestamp } from '../dist/log/timestamp.js';
import { runScript } from './support/ranks.js';

const HOST = hostname().split('.')[0];
const ORIGIN = `${HOST}:${process.pid}:0 [0]`;
const { version } = JSON.parse(readFileSync(new URL('../package.json', import.meta.url), 'utf8'));
const SETTINGS_URL = new URL('../dist/config/settings.js', import.meta.url).href;

let directory;
let files = 0;

beforeEach(() => {
  directory = mkdtempSync(join(tmpdir(), 'tsccl-log-'));
});
afterEach(() => rmSync(directory, { recursive: true }));

function setVariables(variables) {
  for (const name of Object.keys(process.env)) if (/^(N|R|TS)CCL_/.test(name)) delete process.env[name];
  Object.assign(process.env, { NCCL_CONF_FILE: '/dev/null', NCCL_DEBUG_SUBSYS: 'INIT', ...variables });
}

/** What `use` writes to a new log under these variables. */
function capture(variables, use) {
  const name = `${files++}.log`;
  setVariables({ NCCL_DEBUG_FILE: join(directory, name), ...variables });
  use(resolveSettings().log);
  return readdirSync(directory).includes(name) ? readFileSync(join(directory, name), 'utf8') : '';
}

/** A script that runs `body` with a logger named `log`. */
const script = (body) => `import(${JSON.stringify(SETTINGS_URL)}).then(({ resolveSettings }) => {
  const { log } = resolveSettings();
  ${body}
})`;

function start(variables, source) {
  setVariables({ NCCL_DEBUG: 'INFO', ...variables });
  return spawn(process.execPath, ['-e', source], { timeout: 20_000 });
}

async function finish(child) {
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'exit')]);
  assert.equal(code, 0, stderr);
  return { stdout, stderr };
}

test('each level includes those below it', () => {
  const everything = ['an alert', 'NCCL version', 'a warning', 'an info'];
  for (const [level, count] of Object.entries({ NONE: 0, '': 1, error: 1, Version: 2, WARN: 3, INFO: 4, TRACE: 4 })) {
    const output = capture({ NCCL_DEBUG: level }, (log) => {
      log.alert('an alert');
      log.version();
      log.warn('a warning');
      log.info(Subsystem.INIT, 'an info');
      assert.equal(log.enabled(Subsystem.INIT), count === 4);
    });
    assert.deepEqual(output.match(new RegExp(everything.join('|'), 'g')) ?? [], everything.slice(0, count), level);
  }
});

test('subsystems: the default, a list, ^ and ALL', () => {
  const names = Object.keys(Subsystem);
  for (const [list, expected] of [
    ['', ['INIT', 'ENV', 'BOOTSTRAP']],
    ['destroy,Coll', ['COLL', 'DESTROY']],
    ['^INIT,ALLOC', names.filter((name) => name !== 'INIT' && name !== 'ALLOC')],
    ['ALL', names],
    ['^ALL', []],
  ]) {
    const output = capture({ NCCL_DEBUG: 'INFO', NCCL_DEBUG_SUBSYS: list }, (log) => {
      for (const name of names) log.info(Subsystem[name], `<${name}>`);
    });
    assert.deepEqual(output.match(/(?<=<)\w+/g) ?? [], expected, list);
  }
});

test('an INFO line is shown if any of its subsystems is', () => {
  const output = capture({ NCCL_DEBUG: 'INFO' }, (log) => log.info(Subsystem.P2P | Subsystem.INIT, '100% é'));
  assert.equal(output, `${ORIGIN} NCCL INFO 100% é\n`);
});

test('a warning has the time and its caller, whatever the subsystems', () => {
  for (const method of ['warn', 'alert']) {
    const output = capture({ NCCL_DEBUG: 'WARN', NCCL_DEBUG_SUBSYS: '^ALL' }, function caller(log) {
      log[method]('late');
    });
    const format = /^\n\[(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)\] (.*) log\.test\.js:\d+ \(caller\) NCCL WARN late\n$/;
    assert.match(output, format);
    const [, time, origin] = format.exec(output);
    assert.equal(origin, ORIGIN);
    assert.ok(Math.abs(new Date(time) - Date.now()) < 60_000, time);
  }
});

test('the version is written once, bare below INFO', () => {
  const twice = (log) => {
    log.version();
    resolveSettings().log.version();
  };
  assert.equal(capture({ NCCL_DEBUG: 'VERSION' }, twice), `NCCL version ${version}+tsccl\n`);
  assert.equal(capture({ NCCL_DEBUG: 'INFO' }, twice), `${ORIGIN} NCCL INFO NCCL version ${version}+tsccl\n`);
});

test('NCCL_WARN_ENABLE_DEBUG_INFO shows INFO lines after a warning', () => {
  const use = (log) => {
    log.info(Subsystem.INIT, 'before');
    log.warn('warning');
    log.info(Subsystem.INIT, 'after');
  };
  const shown = (variables) => capture(variables, use).match(/\w+$/gm) ?? [];
  assert.deepEqual(shown({ NCCL_DEBUG: 'WARN', NCCL_WARN_ENABLE_DEBUG_INFO: '1' }), ['warning', 'after']);
  assert.deepEqual(shown({ NCCL_DEBUG: 'WARN' }), ['warning']);
  assert.deepEqual(shown({ NCCL_DEBUG: 'NONE', NCCL_WARN_ENABLE_DEBUG_INFO: '1' }), []);
});

test('the timestamp variables choose the lines and the format', () => {
  const variables = {
    NCCL_DEBUG: 'INFO',
    NCCL_DEBUG_TIMESTAMP_LEVELS: '^WARN',
    NCCL_DEBUG_TIMESTAMP_FORMAT: '%s.%6f_',
  };
  const output = capture(variables, (log) => {
    log.info(Subsystem.INIT, 'timed');
    log.warn('bare');
  });
  const [info, , warning] = output.split('\n');
  assert.equal(info.replace(/^\d{10}\.\d{6} /, '<time>'), `<time>${ORIGIN} NCCL INFO timed`);
  assert.ok(warning.startsWith(ORIGIN), warning);
});

test('timestamp formats', () => {
  process.env.TZ = 'America/St_Johns';
  const time = Date.UTC(2026, 0, 5, 10, 38, 9, 62) + 0.5;
  assert.equal(formatTimestamp('[%F %T] ', time), '[2026-01-05 07:08:09] ');
  assert.equal(formatTimestamp('%a %b %e %D %R %z', time), 'Mon Jan  5 01/05/26 07:08 -0330');
  assert.equal(formatTimestamp('%s.%1f_%3f_%9f', time), '1767609489.0 062 062500000');
  assert.equal(formatTimestamp('%%Y %Q %', time), '%Y %Q %');
});

test('the file name expands %h, %p and %%, and no descriptor stays open', () => {
  setVariables({ NCCL_DEBUG: 'INFO', NCCL_DEBUG_FILE: join(directory, '%h-%p-%%p-%r') });
  const before = readdirSync('/proc/self/fd');
  resolveSettings().log.info(Subsystem.INIT, 'line');
  assert.deepEqual(readdirSync('/proc/self/fd'), before);
  assert.deepEqual(readdirSync(directory), [`${HOST}-${process.pid}-%p-%r`]);
});

test('logs go to stderr, or to the standard stream named', async () => {
  const source = script("log.info(1, 'line')");
  const [plain, named] = await Promise.all([
    finish(start({}, source)),
    finish(start({ NCCL_DEBUG_FILE: '/dev/stdout' }, source)),
  ]);
  assert.match(plain.stderr, /^\S+ \[0\] NCCL INFO line\n$/);
  assert.match(named.stdout, /^\S+ \[0\] NCCL INFO line\n$/);
  assert.equal(plain.stdout + named.stderr, '');
});

test('a file that cannot be written gives one warning, and loses no line', async () => {
  const variables = { NCCL_DEBUG_FILE: join(directory, 'missing', 'log') };
  const { stderr } = await finish(start(variables, script("log.info(1, 'one'); log.info(1, 'two')")));
  assert.match(stderr, /^\n.* NCCL WARN Cannot write to NCCL_DEBUG_FILE \(ENOENT.*\n.* INFO one\n.* INFO two\n$/);
});

test('processes, threads and communicators share a file without losing lines', async () => {
  const variables = { NCCL_DEBUG_FILE: join(directory, 'shared') };
  const writer = script("for (let i = 0; i < 200; i++) (i % 2 ? log : resolveSettings().log).info(1, 'line ' + i)");
  const source = `new worker_threads.Worker(${JSON.stringify(writer)}, { eval: true }); ${writer}`;
  await Promise.all([finish(start(variables, source)), finish(start(variables, source))]);
  await finish(start(variables, writer));

  const counts = new Map();
  for (const line of readFileSync(variables.NCCL_DEBUG_FILE, 'utf8').trimEnd().split('\n')) {
    const [origin] = line.split(' ');
    const count = counts.get(origin) ?? 0;
    assert.equal(line, `${origin} [0] NCCL INFO line ${count}`);
    counts.set(origin, count + 1);
  }
  assert.deepEqual([...counts.values()], [200, 200, 200, 200, 200]);
});

test('a full non-blocking stderr delays lines and loses none', async () => {
  // The child fills stderr itself, and only then asks for it to be read.
  const child = start(
    {},
    script(`process.stderr._handle.setBlocking(false);
      try { for (;;) fs.writeSync(2, '.'.repeat(4096)); } catch (error) { fs.writeSync(1, error.code); }
      log.info(1, 'x'.repeat(2_000_000));
      log.info(1, 'last');`),
  );
  await once(child.stdout, 'readable');
  const { stdout, stderr } = await finish(child);
  assert.equal(stdout, 'EAGAIN');
  assert.deepEqual(
    stderr.match(/(?<=NCCL INFO ).*/g).map((message) => message.length),
    [2_000_000, 4],
  );
});

test('logging to a closed stderr does not fail the caller', async () => {
  const child = start({}, script("fs.readSync(0, Buffer.alloc(1)); log.warn('unread'); fs.writeSync(1, 'survived')"));
  child.stderr.destroy();
  await once(child.stderr, 'close');
  child.stdin.end('.');
  assert.equal(await text(child.stdout), 'survived');
});

test('NCCL_WARN_ENABLE_DEBUG_INFO shows the calls that follow a warning', async () => {
  const env = { NCCL_DEBUG: 'WARN', NCCL_DEBUG_SUBSYS: 'COLL', NCCL_WARN_ENABLE_DEBUG_INFO: '1' };
  const { stderr } = await runScript(
    async () => {
      const comm = await init();
      await comm.allReduce(floats(3));
      // A rank that waits on itself is warned after 5 s.
      await Promise.all([comm.recvValue(0).catch(() => {}), delay(5600).then(() => comm.sendValue(1, 0))]);
      await comm.allReduce(floats(4));
    },
    { env: { ...env, TSCCL_TIMEOUT: undefined } },
  );
  assert.deepEqual(stderr.match(/(?<=AllReduce: .* count )\d+/g), ['4']);
});
