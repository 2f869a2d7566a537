import assert from 'node:assert/strict';
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, describe, mock, test } from 'node:test';
import { checkAgreement, resolveSettings } from '../dist/config/settings.js';
import { SETTING_LIST } from '../dist/config/table.js';
import { formatRanks, groupRanks } from '../dist/errors/ranks.js';

const ALL_PROTOCOLS = ['LL', 'LL128', 'Simple'];
let home;

function clearVariables() {
  for (const name of Object.keys(process.env)) if (/^(N|R|TS)CCL_/.test(name)) delete process.env[name];
}

// Each test has an empty home, which also stands in for /etc.
beforeEach(() => {
  home = fs.mkdtempSync(join(tmpdir(), 'tsccl-config-'));
  process.env.HOME = home;
  clearVariables();
  for (const method of ['existsSync', 'readFileSync']) {
    const original = fs[method];
    mock.method(fs, method, (path, ...rest) =>
      original(typeof path === 'string' ? path.replace(/^\/etc\//, `${home}/etc-`) : path, ...rest),
    );
  }
  syncBuiltinESMExports();
});

afterEach(() => {
  mock.restoreAll();
  syncBuiltinESMExports();
  fs.rmSync(home, { recursive: true });
});

function save(name, content) {
  fs.writeFileSync(join(home, name), content);
  return join(home, name);
}

function resolve(variables, config, parent) {
  clearVariables();
  Object.assign(process.env, variables);
  return resolveSettings(config, parent);
}

/** The messages logged while resolving, less those about the log's own variables. */
function logged(variables, config) {
  const file = save('log', '');
  resolve({ NCCL_DEBUG: 'INFO', NCCL_DEBUG_FILE: file, ...variables }, config);
  return [...fs.readFileSync(file, 'utf8').matchAll(/NCCL (?:INFO|WARN) (?!NCCL_DEBUG)(.*)/g)].map((match) => match[1]);
}

const refused = (code, message) => ({ name: 'CollectiveError', code, message });

describe('config', () => {
  test('defaults', () => {
    const { config, log, given, agreed, algorithms, protocols, hostId, ...rest } = resolve({});
    assert.deepEqual(config, {
      name: undefined,
      timeout: 600_000,
      deterministic: false,
      minCTAs: 1,
      maxCTAs: 32,
      trafficClass: undefined,
      launchOrderImplicit: false,
      algorithm: undefined,
      protocol: undefined,
      device: undefined,
    });
    assert.ok(Object.isFrozen(config));
    assert.deepEqual(rest, {
      initTimeout: 120_000,
      channels: 1,
      maxBlocks: Infinity,
      ddaEnabled: true,
      ddaThreshold: Infinity,
      net: 'Socket',
      pat: 'auto',
      patLazyInit: true,
      heartbeatTimeout: 30_000,
      network: { interfaces: undefined, family: undefined, ports: undefined },
      commId: undefined,
      secret: undefined,
      launcher: 'auto',
      p2p: true,
      shm: true,
      bufferBytes: undefined,
      runtimeConnect: true,
      localRegister: true,
      profiler: undefined,
      trace: undefined,
    });
    assert.deepEqual(algorithms.reduce.slice(0, 4), ['DDA', 'Ring', 'Tree', 'PAT']);
    assert.deepEqual(protocols.allGather, ALL_PROTOCOLS);
    assert.equal(hostId, fs.readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim());
  });

  test('every key reads back and is logged', () => {
    const config = {
      name: 'gradients',
      timeout: Infinity,
      deterministic: true,
      minCTAs: 2,
      maxCTAs: 4,
      trafficClass: 46,
      launchOrderImplicit: true,
      algorithm: 'ring',
      protocol: '^LL',
      device: 'local',
    };
    assert.deepEqual(resolve({}, config).config, config);
    assert.deepEqual(logged({}, config), [
      'Comm config Comm name set to gradients',
      'Comm config Timeout set to Infinity',
      'Comm config Deterministic set to 1',
      'Comm config Min CTAs set to 2',
      'Comm config Max CTAs set to 4',
      'Comm config Traffic class set to 46',
      'Comm config Launch order implicit set to 1',
      'Comm config Algorithm set to ring',
      'Comm config Protocol set to ^LL',
    ]);
  });

  test('0 and 1 are flags, 0 is a traffic class, and undefined is unset', () => {
    const { config } = resolve({}, { launchOrderImplicit: 1, deterministic: 0, trafficClass: 0, device: undefined });
    assert.deepEqual([config.launchOrderImplicit, config.deterministic, config.trafficClass], [true, false, 0]);
  });

  test('a bad value is refused by name, even when a variable overrides it', () => {
    const bad = {
      name: [7, null],
      timeout: [0, -1, Number.NaN, '5'],
      deterministic: ['true', 2],
      minCTAs: [0, 1.5, Infinity],
      maxCTAs: [-1, '4', 4n],
      trafficClass: [-1, 256, 0.5, 2 ** 32, Number.NaN],
      launchOrderImplicit: [2, null],
      algorithm: ['', 'Rng', ['Ring']],
      protocol: ['Ring'],
    };
    for (const [key, values] of Object.entries(bad)) {
      for (const value of values) {
        const expected = refused('InvalidArgument', new RegExp(`^\`${key}\` must be .*; got `));
        assert.throws(() => resolve({ NCCL_MAX_CTAS: '4' }, { [key]: value }), expected);
      }
    }
    for (const config of [4, 'Ring', [], new Map(), Promise.resolve({})]) {
      assert.throws(() => resolve({}, config), refused('InvalidArgument', /^`config` must be an object/));
    }
  });

  test('an unknown key is refused with the nearest one', () => {
    const hints = { maxCtas: 'maxCTAs', min_ctas: 'minCTAs', timeoutMs: 'timeout', NCCL_ALGO: 'algorithm' };
    for (const [key, hint] of Object.entries(hints)) {
      assert.throws(() => resolve({}, { [key]: 1 }), refused('InvalidArgument', new RegExp(`mean \`${hint}\`\\?`)));
    }
    for (const key of ['blocking', 'constructor', 'hostId']) {
      assert.throws(() => resolve({}, { [key]: 1 }), refused('InvalidArgument', /config key\. The keys are name, /));
    }
    assert.throws(() => resolve({}, { device: -1 }), refused('InvalidArgument', /`device` must be a Device/));
  });

  test("a child merges over what its parent's caller gave, and reads the environment afresh", () => {
    const parent = resolve({ NCCL_PROTO: 'LL', NCCL_MAX_CTAS: '2' }, { name: 'a', minCTAs: 4, timeout: 50 });
    const child = resolve({}, { name: 'b', timeout: undefined }, parent);
    const { name, timeout, minCTAs, maxCTAs, protocol } = child.config;
    assert.deepEqual([name, timeout, minCTAs, maxCTAs, protocol], ['b', 50, 4, 32, undefined]);
    assert.equal(resolve({}, undefined, child).config.name, 'b');
    assert.equal(resolve({}, { maxCTAs: 3 }, child).channels, 3);
    assert.equal(resolve({}, undefined, parent).config.name, 'a');
  });

  test('a timeout from either place also bounds init', () => {
    assert.equal(resolve({}, { timeout: 600_000 }).initTimeout, 600_000);
    const { config, initTimeout } = resolve({ TSCCL_TIMEOUT: '250' }, { timeout: 9 });
    assert.deepEqual([config.timeout, initTimeout], [250, 250]);
    assert.equal(resolve({ TSCCL_TIMEOUT: 'Infinity' }).initTimeout, Infinity);
  });
});

describe('variables', () => {
  test('each decides its setting', () => {
    const profiling = { RCCL_LATENCY_PROFILER: '1' };
    for (const [variables, key, expected] of [
      [{ RCCL_DDA_ENABLE: '0' }, 'ddaEnabled', false],
      [{ RCCL_DDA_THRESHOLD: '0' }, 'ddaEnabled', false],
      [{ RCCL_DDA_THRESHOLD: '0x1f' }, 'ddaThreshold', 31],
      [{ RCCL_DDA_THRESHOLD: '017' }, 'ddaThreshold', 15],
      [{ RCCL_DDA_THRESHOLD: ' +17 ' }, 'ddaThreshold', 17],
      [{ RCCL_DDA_THRESHOLD: '-1' }, 'ddaThreshold', Infinity],
      [{ NCCL_P2P_DISABLE: '1', NCCL_P2P_LEVEL: 'SYS' }, 'p2p', false],
      [{ NCCL_P2P_DISABLE: '' }, 'p2p', true],
      [{ NCCL_P2P_LEVEL: 'loc' }, 'p2p', false],
      [{ NCCL_P2P_LEVEL: '0' }, 'p2p', false],
      [{ NCCL_P2P_LEVEL: 'NVL' }, 'p2p', true],
      [{ NCCL_SHM_DISABLE: '1' }, 'shm', false],
      [{ NCCL_BUFFSIZE: '65536' }, 'bufferBytes', 65536],
      [{ NCCL_BUFFSIZE: '10000' }, 'bufferBytes', 9216],
      [{ NCCL_BUFFSIZE: '0' }, 'bufferBytes', 4096],
      [{ NCCL_BUFFSIZE: '1073741824' }, 'bufferBytes', 16 * 2 ** 20],
      [{ NCCL_HOSTID: 'node 1' }, 'hostId', 'node 1'],
      [{ NCCL_RUNTIME_CONNECT: '0' }, 'runtimeConnect', false],
      [{ NCCL_LOCAL_REGISTER: '0' }, 'localRegister', false],
      [{ NCCL_COLLTRACE_RECORD_MAX: '5' }, 'profiler', undefined],
      [profiling, 'profiler', { recordMax: 100, maxDumpSize: 20, dumpIntervalSeconds: 300 }],
      [
        {
          ...profiling,
          NCCL_COLLTRACE_RECORD_MAX: '5',
          NCCL_COLLTRACE_MAX_DUMP_SIZE: '6',
          NCCL_COLLTRACE_DUMP_INTERVAL_SEC: '0',
        },
        'profiler',
        { recordMax: 5, maxDumpSize: 6, dumpIntervalSeconds: 0 },
      ],
    ]) {
      assert.deepEqual(resolve(variables)[key], expected, JSON.stringify(variables));
    }
  });

  test('a variable beats the config, in either direction', () => {
    const variables = { TSCCL_DETERMINISTIC: '0', NCCL_LAUNCH_ORDER_IMPLICIT: '2', NCCL_ALGO: 'DDA' };
    const { config, algorithms } = resolve(variables, {
      deterministic: true,
      launchOrderImplicit: 0,
      algorithm: 'Ring',
    });
    assert.deepEqual([config.deterministic, config.launchOrderImplicit, config.algorithm], [false, true, 'DDA']);
    assert.deepEqual(algorithms.broadcast, ['DDA']);
  });

  test('a malformed value is refused by name', () => {
    for (const [name, values] of Object.entries({
      NCCL_BUFFSIZE: ['4M', '1e6', '1.5', '-1', '0x', '08', '99999999999999999999'],
      NCCL_MIN_CTAS: ['two'],
      NCCL_MAX_NRINGS: ['4,'],
      NCCL_P2P_DISABLE: ['2', 'yes'],
      NCCL_P2P_LEVEL: ['FAR'],
      RCCL_DDA_THRESHOLD: ['-2'],
      RCCL_LATENCY_PROFILER: ['true'],
      NCCL_COLLTRACE_RECORD_MAX: ['0'],
      TSCCL_TIMEOUT: ['0', '30s'],
      NCCL_DEBUG: ['VERBOSE'],
      NCCL_DEBUG_SUBSYS: ['INIT,COL', '^'],
    })) {
      for (const value of values) {
        assert.throws(
          () => resolve({ [name]: value }),
          refused('InvalidUsage', new RegExp(`^${name} must be `)),
          value,
        );
      }
    }
  });

  test('the log shows what was set, changed and ignored, and no secret', () => {
    const variables = {
      NCCL_MIN_CTAS: '0x8',
      NCCL_MAX_CTAS: '-3',
      NCCL_BUFFSIZE: '100',
      NCCL_CUMEM_ENABLE: '0',
      RCCL_TOKEN: 'secret',
      TSCCL_ID: 'secret',
      TSCCL_RANK: '0',
    };
    assert.deepEqual(logged(variables, { maxCTAs: 4 }), [
      'NCCL_MIN_CTAS set by environment to 8.',
      'Comm config Max CTAs set to 4',
      'NCCL_MAX_CTAS set by environment to -3.',
      'NCCL_MAX_CTAS -3 is too low, leaving it set at 4',
      'NCCL_BUFFSIZE set by environment to 100.',
      'NCCL_BUFFSIZE 100 cannot be used, setting it to 4096',
      'minCTAs 8 is larger than maxCTAs 4, setting it to 4',
      'NCCL_CUMEM_ENABLE is ignored: it is not a tsccl setting',
      'RCCL_TOKEN is ignored: it is not a tsccl setting',
    ]);
    assert.deepEqual(logged({ ...variables, NCCL_DEBUG_SUBSYS: '^ENV' }), []);
  });

  test('bounds on channels, where a cap always wins', () => {
    for (const [variables, config, expected] of [
      [{}, { minCTAs: 3 }, [3, 32, 3]],
      [{}, { maxCTAs: 4 }, [1, 4, 1]],
      [{}, { minCTAs: 64, maxCTAs: 128 }, [32, 32, 32]],
      [{ NCCL_MIN_CTAS: '6', NCCL_MAX_CTAS: '8' }, { minCTAs: 2, maxCTAs: 4 }, [6, 8, 6]],
      [{ NCCL_MIN_CTAS: '0', NCCL_MAX_CTAS: '-1' }, { minCTAs: 2 }, [2, 32, 2]],
      [{ NCCL_MAX_CTAS: '2' }, { minCTAs: 4 }, [2, 2, 2]],
      [{ NCCL_MIN_NCHANNELS: '8' }, { maxCTAs: 4 }, [1, 4, 4]],
      [{ NCCL_MAX_NCHANNELS: '0' }, { minCTAs: 4 }, [4, 32, 1]],
      [{ NCCL_MIN_NRINGS: '7', NCCL_MAX_NRINGS: '5' }, {}, [1, 32, 5]],
      [{ NCCL_MIN_NRINGS: '7', NCCL_MIN_NCHANNELS: '2' }, {}, [1, 32, 2]],
    ]) {
      const settings = resolve(variables, config);
      const actual = [settings.config.minCTAs, settings.config.maxCTAs, settings.channels];
      assert.deepEqual(actual, expected, JSON.stringify([variables, config]));
    }
    assert.throws(() => resolve({}, { minCTAs: 4, maxCTAs: 2 }), refused('InvalidArgument', /at most `maxCTAs`/));
  });

  test('the grammar of algorithms and protocols', () => {
    for (const [text, allReduce, others] of [
      ['simple', ['Simple'], ['Simple']],
      ['Simple, ll,LL;', ['LL', 'Simple'], ['LL', 'Simple']],
      ['^LL128;allreduce:LL128', ['LL128'], ['LL', 'Simple']],
      ['ALLREDUCE:^LL', ['LL128', 'Simple'], ALL_PROTOCOLS],
      ['LL;allReduce:LL128;allReduce:all', ALL_PROTOCOLS, ['LL']],
      ['^LL,LL128,Simple', [], []],
    ]) {
      const expected = { allReduce, reduce: others, broadcast: others, allGather: others, reduceScatter: others };
      assert.deepEqual(resolve({ NCCL_PROTO: text }).protocols, expected, text);
      assert.deepEqual(resolve({}, { protocol: text }).protocols, expected, text);
    }
    assert.deepEqual(resolve({ NCCL_ALGO: 'nvlstree,dda' }).algorithms.reduce, ['DDA', 'NVLSTree']);
    for (const [text, message] of [
      ['Ring,Rng', /^NCCL_ALGO must be a list of DDA, Ring.*'Rng' is not one of them/],
      ['Ring,^Tree', /'\^Tree' is not one of them/],
      ['allToAll:Ring', /'allToAll' is not one of allReduce, /],
      ['Ring;Tree', /as in 'allReduce:Tree'/],
      ['allReduce:', /the list is empty/],
      [';', /the list is empty/],
    ]) {
      assert.throws(() => resolve({ NCCL_ALGO: text }), refused('InvalidUsage', message));
    }
  });
});

describe('conf files', () => {
  test('precedence: environment, user files, system files, config', () => {
    const channels = (variables = {}) => resolve(variables, { minCTAs: 2 }).channels;
    assert.equal(channels(), 2);
    for (const [index, name] of ['etc-rccl.conf', 'etc-nccl.conf', '.rccl.conf', '.nccl.conf'].entries()) {
      save(name, `NCCL_MIN_CTAS=${index + 3}\nNCCL_MIN_CTAS=20\n`);
      assert.equal(channels(), index + 3, name);
    }
    assert.equal(process.env.NCCL_MIN_CTAS, undefined);
    assert.equal(channels({ NCCL_MIN_CTAS: '9' }), 9);
    assert.equal(channels({ NCCL_MIN_CTAS: '' }), 2);
    assert.equal(channels({ NCCL_CONF_FILE: save('chosen', 'NCCL_MIN_CTAS=7') }), 7);
    assert.equal(channels({ NCCL_CONF_FILE: save('empty', '') }), 4);
    assert.equal(channels({ NCCL_CONF_FILE: '' }), 6);
  });

  test('as people save them', () => {
    for (const [content, expected] of [
      ['\ufeffNCCL_HOSTID=a\r\nNCCL_MIN_CTAS=2\r\n', 'a'],
      ['# note\r\rNCCL_HOSTID=a\rNCCL_MIN_CTAS=2', 'a'],
      ['  NCCL_HOSTID \t= a b  \n', 'a b'],
      ['export NCCL_HOSTID="a # b" # note', 'a # b'],
      ["NCCL_HOSTID = ' a '# it's a note", ' a '],
      ['NCCL_HOSTID=a=b#c\t# note', 'a=b#c'],
      ['#NCCL_HOSTID=b\nNCCL_HOSTID=$HOME', '$HOME'],
    ]) {
      save('.nccl.conf', content);
      assert.equal(resolve({}).hostId, expected, JSON.stringify(content));
    }
    save('.nccl.conf', 'NCCL_MIN_CTAS= # unset\nNCCL_MAX_CTAS=""');
    const { minCTAs, maxCTAs } = resolve({}, { minCTAs: 2, maxCTAs: 3 }).config;
    assert.deepEqual([minCTAs, maxCTAs], [2, 3]);
  });

  test('an error gives the file and line', () => {
    for (const [content, message] of [
      ['# note\r\n\r\nNCCL_BUFFSIZE=4M', /^NCCL_BUFFSIZE \(.*\/\.rccl\.conf:3\) must be a number of bytes; got '4M'/],
      ['NCCL_HOSTID="a', /^NCCL_HOSTID \(.*\/\.rccl\.conf:1\) opens a quote/],
      [Buffer.from('\ufeffNCCL_DEBUG=INFO', 'utf16le'), /\.rccl\.conf is not UTF-8/],
    ]) {
      save('.rccl.conf', content);
      assert.throws(() => resolve({}), refused('InvalidUsage', message));
    }
  });

  test('they can turn logging on, and what they skip is logged', () => {
    const log = join(home, 'log');
    const path = save('.nccl.conf', `NCCL_DEBUG=INFO\nNCCL_DEBUG_FILE=${log}\n`);
    resolve({});
    assert.ok(fs.readFileSync(log, 'utf8').includes(`NCCL INFO NCCL_DEBUG set by environment to INFO. (${path}:1)\n`));

    save('.nccl.conf', 'NCCL_ALGO: Ring\nnccl_proto=LL\nNCCL_CONF_FILE=other');
    assert.deepEqual(logged({}), [
      `Skipping ${path}:1, which is not NAME=VALUE`,
      `Skipping ${path}:3: only the environment can set NCCL_CONF_FILE`,
      `nccl_proto (${path}:2) is ignored: it is not a tsccl setting`,
    ]);
    assert.match(logged({ NCCL_CONF_FILE: join(home, 'missing') })[0], /^Skipping the conf file .*missing \(ENOENT/);
    assert.match(logged({ NCCL_CONF_FILE: home })[0], /^Skipping the conf file .*EISDIR/);
  });
});

describe('agreement', () => {
  const agreedOf = (...ranks) => ranks.map((variables) => resolve(variables).agreed);

  test('each shared setting that differs is named, with its values and ranks', () => {
    const profiling = { RCCL_LATENCY_PROFILER: '1' };
    for (const [odd, name, usual, unusual, common = {}] of [
      [{ NCCL_ALGO: 'ring' }, 'NCCL_ALGO', 'ALL', 'Ring'],
      [{ NCCL_PROTO: '^LL;reduce:LL' }, 'NCCL_PROTO', 'ALL', 'LL128,Simple;reduce:LL'],
      [{ TSCCL_DETERMINISTIC: '1' }, 'deterministic', 'false', 'true'],
      [{ NCCL_LAUNCH_ORDER_IMPLICIT: '1' }, 'launchOrderImplicit', 'false', 'true'],
      [{ NCCL_MIN_NCHANNELS: '4' }, 'NCCL_MIN_NCHANNELS', '1', '4'],
      [{ NCCL_BUFFSIZE: '0x2000' }, 'NCCL_BUFFSIZE', 'unset', '8192'],
      [{ RCCL_DDA_ENABLE: '0' }, 'RCCL_DDA_ENABLE', '1', '0'],
      [{ RCCL_DDA_THRESHOLD: '64' }, 'RCCL_DDA_THRESHOLD', 'unset', '64'],
      [profiling, 'RCCL_LATENCY_PROFILER', '0', '1'],
      [{ NCCL_COLLTRACE_RECORD_MAX: '5' }, 'NCCL_COLLTRACE_RECORD_MAX', '100', '5', profiling],
    ]) {
      assert.throws(() => checkAgreement(agreedOf(common, common, { ...common, ...odd }, common)), {
        ...refused('Mismatch', new RegExp(`${name}[^;]* is ${usual} on ranks 0-1, 3 but ${unusual} on rank 2[.;]`)),
        ranks: [2],
      });
    }
  });

  test('all conflicts are reported at once, and rank 0 can be the odd one', () => {
    const agreed = agreedOf({ NCCL_ALGO: 'DDA' }, {}, {}, { NCCL_PROTO: 'LL' });
    assert.throws(() => checkAgreement(agreed), { message: /DDA on rank 0; protocol .* LL on rank 3/, ranks: [0, 3] });
    assert.throws(() => checkAgreement([{}, {}, { newer: '1' }]), { message: /newer is unset on ranks 0-1/ });
  });

  test('spelling, source and local settings make no difference', () => {
    const agreed = agreedOf(
      { NCCL_PROTO: 'simple,LL', NCCL_MIN_CTAS: '2', NCCL_ALGO: 'all' },
      { NCCL_PROTO: '^ll128', NCCL_MIN_NRINGS: '0x2', TSCCL_TIMEOUT: '5', NCCL_P2P_DISABLE: '1', NCCL_HOSTID: 'b' },
    );
    agreed.push(resolve({}, { protocol: 'LL,Simple;reduce:^LL128', minCTAs: 2, name: 'c' }).agreed);
    assert.doesNotThrow(() => checkAgreement(agreed));
  });

  test('ranks are grouped and named', () => {
    assert.equal(formatRanks([2]), 'rank 2');
    assert.equal(formatRanks([10, 7, 3, 0, 1, 2, 2, 11]), 'ranks 0-3, 7, 10-11');
    assert.deepEqual(groupRanks(['c', undefined, 'b', 'a', 'a', 'b', '']), [
      { value: 'b', ranks: [2, 5] },
      { value: 'a', ranks: [3, 4] },
      { value: 'c', ranks: [0] },
      { value: '', ranks: [6] },
    ]);
  });
});

describe('docs/settings.md', () => {
  const page = fs.readFileSync(new URL('../docs/settings.md', import.meta.url), 'utf8');
  const quoted = (names) => names.map((name) => `\`${name}\``).join(', ');

  /** The table under a heading: each row's other cells by its first. */
  function table(heading) {
    const section = page.split(/^## /m).find((text) => text.startsWith(heading));
    const rows = section.match(/^\| `.*/gm).map((row) => row.split('|').map((cell) => cell.trim()));
    return new Map(rows.map(([, first, ...cells]) => [first, cells]));
  }

  function checkRow([takes, shown], grammar, fallback, read) {
    assert.equal(takes, grammar.expected);
    const documented = shown === 'unset' ? undefined : grammar.parse(read(shown.slice(1, -1)), assert.fail);
    assert.deepEqual(documented, fallback?.allowed ? fallback.text : fallback);
  }

  test('lists the config keys of the table', () => {
    const rows = table('Config keys');
    const options = SETTING_LIST.filter(([, { option }]) => option);
    assert.deepEqual([...rows.keys()].sort(), options.map(([key]) => quoted([key])).sort());
    for (const [key, setting] of options) {
      const row = rows.get(quoted([key]));
      checkRow(row, setting.option.grammar, setting.default, JSON.parse);
      assert.equal(row[2], quoted(setting.variable?.names ?? []));
    }
  });

  test('lists the variables of the table', () => {
    const rows = table('Variables');
    const settings = SETTING_LIST.map(([, setting]) => setting).filter(({ variable }) => variable);
    assert.deepEqual([...rows.keys()].sort(), settings.map(({ variable }) => quoted(variable.names)).sort());
    for (const { variable, default: fallback } of settings) {
      checkRow(rows.get(quoted(variable.names)), variable.grammar, fallback, String);
    }
  });
});
