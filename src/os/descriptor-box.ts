import { addressOf, bind, check, close, keep } from './libc.js';

const AF_UNIX = 1;
const SOCK_SEQPACKET = 5;
const SOCK_CLOEXEC_NONBLOCK = 0x80000 | 0x800;
const SOL_SOCKET = 1;
const SO_PEERCRED = 17;
const SCM_RIGHTS = 1;
const MSG_NOSIGNAL = 0x4000;
const MSG_CMSG_CLOEXEC = 0x40000000;
const MAX_DESCRIPTORS = 4;

const socket = bind<[number, number, number]>('int socket(int, int, int)');
const bindSocket = bind<[number, Buffer, number]>('int bind(int, void *, unsigned int)');
const listen = bind<[number, number]>('int listen(int, int)');
const connect = bind<[number, Buffer, number]>('int connect(int, void *, unsigned int)');
const accept = bind<[number, null, null, number]>('int accept4(int, void *, void *, int)');
const getsockopt = bind<[number, number, number, Uint32Array, Uint32Array]>(
  'int getsockopt(int, int, int, void *, void *)',
);
const sendmsg = bind<[number, number, number]>('long sendmsg(int, uintptr_t, int)');
const recvmsg = bind<[number, number, number]>('long recvmsg(int, uintptr_t, int)');

// One message, in 32-bit words as laid out on 64-bit Linux: msghdr, iovec, the sender's number, cmsghdr, descriptors.
const message = new Int32Array(24 + MAX_DESCRIPTORS);
const MESSAGE = addressOf(message.buffer);
const SENDER = 18;
const CONTROL = 20;
const DESCRIPTORS = 24;
const CONTROL_HEADER_BYTES = 16;

function resetMessage(descriptors: number): void {
  const at = (word: number) => MESSAGE + word * 4;
  const controlBytes = CONTROL_HEADER_BYTES + descriptors * 4;
  const fields = [0, 0, at(14), 1, at(CONTROL), controlBytes, 0, at(SENDER), 4, 0, controlBytes];
  new BigUint64Array(message.buffer).set(fields.map(BigInt));
  message.set([SOL_SOCKET, SCM_RIGHTS], CONTROL + 2);
}

function abstractAddress(name: string): Buffer {
  return Buffer.concat([Buffer.of(AF_UNIX, 0, 0), Buffer.from(name)]);
}

/** Whether the other end of a Unix socket belongs to this process's user. */
export function isSameUser(connection: number): boolean {
  const credentials = new Uint32Array(3);
  const read = getsockopt(connection, SOL_SOCKET, SO_PEERCRED, credentials, Uint32Array.of(credentials.byteLength));
  return read === 0 && credentials[1] === process.geteuid?.();
}

function openSocket(): number {
  return keep(check('socket', socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC_NONBLOCK, 0)));
}

/**
 * A local socket in which processes of the same user leave descriptors. Nothing here blocks: a delivery waits in the
 * kernel until the owner, told by other means that all have come, collects it.
 */
export class DescriptorBox {
  readonly #listener = openSocket();

  constructor(name: string) {
    const address = abstractAddress(name);
    check('bind', bindSocket(this.#listener, address, address.length));
    check('listen', listen(this.#listener, 4096));
  }

  /** Leaves descriptors in another box. False if it is out of reach or another user's. */
  static deliver(name: string, sender: number, descriptors: readonly number[]): boolean {
    const address = abstractAddress(name);
    const connection = openSocket();
    try {
      if (connect(connection, address, address.length) !== 0 || !isSameUser(connection)) return false;
      resetMessage(descriptors.length);
      message[SENDER] = sender;
      message.set(descriptors, DESCRIPTORS);
      check('sendmsg', sendmsg(connection, MESSAGE, MSG_NOSIGNAL));
      return true;
    } finally {
      close(connection);
    }
  }

  /** Takes what has been delivered. The caller closes the descriptors. */
  collect(): { sender: number; descriptors: number[] }[] {
    const deliveries = [];
    for (;;) {
      const connection = accept(this.#listener, null, null, SOCK_CLOEXEC_NONBLOCK);
      if (connection < 0) return deliveries;
      resetMessage(MAX_DESCRIPTORS);
      message[CONTROL] = CONTROL_HEADER_BYTES;
      if (isSameUser(connection) && recvmsg(connection, MESSAGE, MSG_CMSG_CLOEXEC) > 0) {
        const count = (message[CONTROL] - CONTROL_HEADER_BYTES) / 4;
        deliveries.push({
          sender: message[SENDER],
          descriptors: Array.from(message.slice(DESCRIPTORS, DESCRIPTORS + count), keep),
        });
      }
      close(connection);
    }
  }

  close(): void {
    close(this.#listener);
  }
}
