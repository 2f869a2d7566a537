import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { GOALS } from './goals/index.js';
import { PEER_NAMES, TRANSPORTS } from './libraries.js';
import { OPERATION_NAMES, ROW_PARTS } from './rows.js';

const PARTS = [...ROW_PARTS, ...Object.keys(GOALS)];

const OPTIONS = {
  quick: { type: 'boolean', default: false },
  parts: { type: 'string', default: PARTS.join() },
  transports: { type: 'string', default: TRANSPORTS.join() },
  operations: { type: 'string', default: OPERATION_NAMES.join() },
  ranks: { type: 'string' },
  sizes: { type: 'string' },
  seed: { type: 'string', default: '1' },
  rounds: { type: 'string', default: '5' },
  only: { type: 'string' },
  peers: { type: 'string', default: fileURLToPath(new URL('.peers', import.meta.url)) },
  json: { type: 'string' },
  help: { type: 'boolean', short: 'h' },
};

export const USAGE = `Usage: npm run bench -- [options]

Times tsccl and its peers, which bench/install-peers.sh installs. Progress goes to stderr.

  --quick            under 5 minutes: fewer and smaller sizes, shorter turns, and no Gloo
  --parts LIST       ${PARTS.join()}
  --transports LIST  what every library is held to (${OPTIONS.transports.default})
  --operations LIST  for the part "operations"; a final V means uneven counts, as in allGatherV
  --ranks LIST       rank counts, in place of each part's own
  --sizes LIST       bytes, with an optional K, M or G, in place of those drawn from the seed
  --seed TEXT        for sizes, counts and layouts (${OPTIONS.seed.default})
  --rounds N         turns that each library takes in each row (${OPTIONS.rounds.default})
  --only LIST        the peers to compare with (${PEER_NAMES.join()})
  --peers DIR        where the peers are installed (bench/.peers)
  --json FILE        also write every sample to FILE`;

function refuse(flag, expected, text) {
  throw new Error(`--${flag} takes ${expected}; got '${text}'`);
}

function integer(flag, text, least, most) {
  const value = /^\d+$/.test(text) ? Number(text) : Number.NaN;
  return value >= least && value <= most ? value : refuse(flag, `whole numbers from ${least} to ${most}`, text);
}

function size(text) {
  const [, digits, unit = ''] = /^(\d+)([KMG])?$/.exec(text.toUpperCase()) ?? [];
  const bytes = digits * 1024 ** ['', 'K', 'M', 'G'].indexOf(unit);
  return bytes > 0 && bytes % 4 === 0 ? bytes : refuse('sizes', 'multiples of 4 bytes, such as 8,16K,4M', text);
}

function among(flag, names) {
  return (name) => (names.includes(name) ? name : refuse(flag, `names from ${names}`, name));
}

export function parseOptions(args) {
  const { values } = parseArgs({ args, options: OPTIONS });
  const list = (flag, read) => values[flag] && [...new Set(values[flag].split(','))].map(read);
  const names = (flag, known) => list(flag, among(flag, known)) || [];
  return {
    quick: values.quick,
    parts: names('parts', PARTS),
    transports: names('transports', TRANSPORTS),
    operations: names('operations', OPERATION_NAMES),
    ranks: list('ranks', (text) => integer('ranks', text, 2, 128)),
    sizes: list('sizes', size),
    seed: values.seed,
    rounds: integer('rounds', values.rounds, 1, 1000),
    turnMs: values.quick ? 3 : 6,
    only: list('only', among('only', PEER_NAMES)) || PEER_NAMES.filter((name) => name !== 'gloo' || !values.quick),
    peers: resolve(values.peers),
    json: values.json,
    help: values.help,
  };
}
