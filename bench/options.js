import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { PEER_NAMES, TRANSPORTS } from './libraries.js';

const RANKS = { shm: '2,4,8', tcp: '2,4' };

const OPTIONS = {
  transports: { type: 'string', default: TRANSPORTS.join() },
  ranks: { type: 'string' },
  sizes: { type: 'string', default: '8,64,256,1K,4K,16K,64K,256K,1M,4M,16M,64M' },
  rounds: { type: 'string', default: '7' },
  only: { type: 'string', default: PEER_NAMES.join() },
  'in-place': { type: 'boolean', default: false },
  peers: { type: 'string', default: fileURLToPath(new URL('.peers', import.meta.url)) },
  json: { type: 'string' },
  help: { type: 'boolean', short: 'h' },
};

export const USAGE = `Usage: npm run bench -- [options]

Times a float32 sum all-reduce in tsccl and its peers, which bench/install-peers.sh installs.

  --transports LIST  what every library is held to (${OPTIONS.transports.default})
  --ranks LIST       rank counts (${RANKS.shm} over shm, ${RANKS.tcp} over tcp)
  --sizes LIST       bytes, with an optional K, M or G (${OPTIONS.sizes.default})
  --rounds N         turns that each library takes at each size (${OPTIONS.rounds.default})
  --only LIST        the peers to compare with (${OPTIONS.only.default})
  --in-place         reduce into the input instead of a separate output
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
  const list = (flag, fallback) => [...new Set((values[flag] ?? fallback).split(','))];
  return {
    cases: list('transports')
      .map(among('transports', TRANSPORTS))
      .flatMap((transport) =>
        // Beyond 128 ranks the sums of the drivers' check pattern are no longer exact in float32.
        list('ranks', RANKS[transport]).map((text) => ({ transport, ranks: integer('ranks', text, 2, 128) })),
      ),
    sizes: list('sizes').map(size),
    rounds: integer('rounds', values.rounds, 1, 1000),
    only: list('only').map(among('only', PEER_NAMES)),
    inPlace: values['in-place'],
    peers: resolve(values.peers),
    json: values.json,
    help: values.help,
  };
}
