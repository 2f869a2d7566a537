// Separate hosts on one machine: network namespaces on a switch of their own, with no way out.
// Each namespace is held by a process that ends when this one does, however that happens, so nothing is left behind.
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { describe, test } from 'node:test';
import { start } from './processes.js';

const works = (command, ...args) => spawnSync(command, args).status === 0;

/** The `skip` option of a test that makes hosts. */
export const noHosts =
  !(works('unshare', '--net', '--mount', '--uts', 'ip', 'link') && works('nft', '--version')) &&
  'making hosts needs root, iproute2 and nftables';

/** As `describe`, but a skip counts in the report's total, which that of a suite does not. */
export const skippable = (name, options, body) => (options.skip ? test : describe)(name, options, body);

class Namespace {
  #pid;

  async open(t) {
    const holder = spawn('unshare', ['--net', '--mount', '--uts', 'cat'], { stdio: ['pipe', 'pipe', 'inherit'] });
    t.after(() => holder.kill('SIGKILL'));
    holder.stdin.write('ready');
    await once(holder.stdout, 'data');
    this.#pid = holder.pid;
    return this;
  }

  /** A process in it, which is how `ip` names a namespace. */
  get pid() {
    return this.#pid;
  }

  /** The words that run the command after them here, as the same process. */
  get prefix() {
    return ['nsenter', `--target=${this.#pid}`, '--net', '--mount', '--uts', `--wd=${process.cwd()}`];
  }

  /** Runs a command here to its end, and gives its output. Throws if it fails. */
  run(argv, input) {
    const [command, ...args] = [...this.prefix, ...argv];
    return execFileSync(command, args, { input, encoding: 'utf8' });
  }

  /** Runs commands of `ip`, such as `link add docker0 type bridge`. */
  ip(...commands) {
    this.run(['ip', '-batch', '-'], commands.join('\n'));
  }

  /** Starts a command here, as `start` does. */
  start(t, argv, env) {
    return start(t, [...this.prefix, ...argv], env);
  }

  /** Starts Node here, as `startNode` does. */
  startNode(t, args, env) {
    return this.start(t, [process.execPath, ...args], env);
  }

  /** The options with which `startScript` starts a process here. */
  get forkOptions() {
    const [execPath, ...execArgv] = [...this.prefix, process.execPath];
    return { execPath, execArgv };
  }
}

/** `$1` is the host's name, and `$2` its /etc/hosts. */
const SETUP = `set -e
echo "$1" > /proc/sys/kernel/hostname
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /dev/shm
printf %s "$2" > /dev/shm/hosts
mount --bind /dev/shm/hosts /etc/hosts
rm /dev/shm/hosts`;

/**
 * Makes hosts that last until the test ends. Each has a `name`, a /dev/shm, and an `eth0` with `ipv4` and `ipv6`.
 * `families(index)` lists the addresses that a host gets, of 4, 6 and 'link' (link-local IPv6).
 * A host's own name resolves to 127.0.1.1, as on Debian, and the others' to their addresses.
 * @example
 * const { hosts: [a, b], cut, restore } = await makeHosts(t, 2);
 * const { ended } = a.startNode(t, [script], env);
 * cut(a, b); // or cut(a), from every host
 */
export async function makeHosts(t, count, { families = () => [4, 6, 'link'], names = [] } = {}) {
  const [hub, ...hosts] = await Promise.all(Array.from({ length: count + 1 }, () => new Namespace().open(t)));
  for (const [index, host] of hosts.entries()) {
    const has = (family) => families(index).includes(family) || undefined;
    Object.assign(host, {
      name: names[index] ?? `host${index}`,
      ipv4: has(4) && `10.77.0.${index + 1}`,
      ipv6: has(6) && `fd77::${index + 1}`,
      linkLocal: has('link') && `fe80::77:${index + 1}`,
    });
  }
  hub.ip(
    'link add switch up type bridge mcast_snooping 0',
    ...hosts.map(({ pid }, index) => `link add port${index} up master switch type veth peer name eth0 netns ${pid}`),
  );
  for (const host of hosts) {
    const entry = (other) => `${other === host ? '127.0.1.1' : (other.ipv4 ?? other.ipv6 ?? '#')} ${other.name}\n`;
    host.run(['sh', '-c', SETUP, 'sh', host.name, `::1 localhost\n127.0.0.1 localhost\n${hosts.map(entry).join('')}`]);
    const addresses = [host.ipv6, host.linkLocal].flatMap((address) => (address ? `${address}/64 nodad` : []));
    if (host.ipv4) addresses.push(`${host.ipv4}/24`);
    const adding = addresses.map((address) => `address add dev eth0 ${address}`);
    host.ip('link set lo up', 'link set eth0 addrgenmode none', ...adding, 'link set eth0 up');
  }
  // The kernel marks a link as running a little later, and only at once if asked about it.
  hub.ip(...hosts.map((_, index) => `link show port${index}`), 'link show switch');
  for (const host of hosts) host.ip('link show eth0');

  const nft = (script) => hub.run(['nft', '-f', '-'], script);
  const port = (host) => (host ? `port${hosts.indexOf(host)}` : 'port*');
  return {
    hosts,
    /** Silently drops everything between two hosts, or between one and all the others. */
    cut(a, b) {
      const drop = (from, to) => `iifname "${port(from)}" oifname "${port(to)}" ether type != arp drop;`;
      nft(`table bridge cuts { chain forward { type filter hook forward priority 0; ${drop(a, b)} ${drop(b, a)} }; }`);
    },
    /** Mends every cut. */
    restore: () => nft('flush ruleset'),
  };
}
