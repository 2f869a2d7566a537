// Computes the bytes that init() moves through rank 0 in a large job.
//   node bench/bootstrap.js [ranks] [ranks on each node]
// It records what the ranks of a small job really exchange, gives each rank and node of the large one names and numbers
// of its own, and encodes that as the wire does.
import { randomInt, randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { init } from 'tsccl';
import { helloOf } from '../dist/bootstrap/message.js';
import { Rendezvous } from '../dist/bootstrap/rendezvous.js';
import { formatId, localId } from '../dist/bootstrap/unique-id.js';
import { BOOT } from '../dist/config/settings.js';
import { HANDSHAKE_BYTES } from '../dist/sockets/handshake.js';
import { encodeMessage } from '../dist/sockets/wire.js';

/** One rank's part in each exchange of a job with two nodes. */
async function recordParts() {
  const { allGather } = Rendezvous.prototype;
  const exchanges = new Set();
  Rendezvous.prototype.allGather = async function (...args) {
    const parts = await allGather.apply(this, args);
    exchanges.add(parts);
    return parts;
  };
  const id = formatId(localId());
  const joining = [0, 1].map((rank) => {
    process.env.NCCL_HOSTID = `${hostname()}-${rank}`;
    return init({ id, rank, size: 2 });
  });
  for (const comm of await Promise.all(joining)) await comm.destroy();
  // Both ranks saw each exchange.
  return [...exchanges].filter((_, index) => index % 2 === 0).map(([part]) => part);
}

/** A part as a rank on `node` would give it: its pid, port and tokens are as long as the recorded ones, but others. */
function disguise(part, node) {
  return JSON.parse(JSON.stringify(part), (key, value) => {
    if (key === 'addresses') return node.addresses;
    if (key === 'hostId') return node.boot;
    if (typeof value === 'string') return value === hostname() ? node.host : value.replace(BOOT, node.boot);
    return Number.isSafeInteger(value) && value >= 1000 ? randomInt(Math.min(value, 2 ** 48 - 1)) : value;
  });
}

const [size = 4096, perNode = 8] = process.argv.slice(2).map(Number);
const nodes = Array.from({ length: Math.ceil(size / perNode) }, (_, index) => ({
  host: `node${String(index).padStart(4, '0')}`,
  boot: randomUUID(),
  addresses: [`10.0.${index >> 8}.${index & 255}`, `fe80::${randomUUID().slice(9, 23).replaceAll('-', ':')}`],
}));
const length = (message) => encodeMessage(message).length;

// Totals over all ranks.
let sent = size * (HANDSHAKE_BYTES + length({ hello: helloOf({ id: localId(), rank: size - 1, size }) }));
let received = size * (HANDSHAKE_BYTES + length({ welcome: true }));
const recorded = await recordParts();
for (const part of recorded) {
  const parts = Array.from({ length: size }, (_, rank) => disguise(part, nodes[Math.floor(rank / perNode)]));
  for (const own of parts) sent += length({ part: [own] });
  received += size * length({ parts, reached: nodes[0].addresses.slice(0, 1) });
}

const show = (bytes) => `${Math.round(bytes).toLocaleString('en')} B`;
console.log(`${size} ranks on ${nodes.length} nodes, ${recorded.length} exchanges`);
console.log(`a rank sends ${show(sent / size)} and receives ${show(received / size)}`);
console.log(`rank 0 receives ${show(sent)} and sends ${show(received)}`);
