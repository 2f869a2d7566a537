// An operation that only sends may be the last thing that its rank does, long before the receivers enter it. So it
// finishes only when their kernels have room for all of its data, and a rank that exits never has to wait for them.
import { Do, Op } from '../../plan/layout.js';
import { Fab, Link, Sock } from '../../transports/layout.js';
import { stepAfter } from './arrival.js';
import { get, int, set } from './cells.js';
import { awaitUnsent } from './host.js';
import { descriptorOf, isOpen, isReady, POLLOUT } from './socket.js';

/** Whether it gets a result from peers, in which case it has heard that all of them have entered. */
function hearsFromAll(op: i32): boolean {
  let receives = false;
  let lands = false;
  for (let step = op + Op.Steps; step < op + int(op, Op.End) && !(receives && lands); step = stepAfter(step)) {
    for (let source = 0; source < int(step, Do.Sources); source++)
      if (get(step + source, Do.Operands) >= 0) receives = true;
    if (get(step, Do.Targets) > 0 && get(stepAfter(step), -1) < 0) lands = true;
  }
  return receives && lands;
}

function isUnderWay(link: i32): boolean {
  const socket = int(link, Link.Socket);
  if (socket === 0 || get(socket, Sock.Checked) === get(link, Link.Sent)) return true;
  if (!isOpen(socket, POLLOUT)) return false;
  const ready = isReady(socket, awaitUnsent(descriptorOf(socket), get(socket, Sock.Checked) < 0), POLLOUT);
  set(socket, Sock.Checked, ready ? get(link, Link.Sent) : -1);
  return ready;
}

export function mayPart(op: i32): boolean {
  if (hearsFromAll(op)) return true;
  const stride = int(int(op, Op.Fabric), Fab.Size) * Link.Size;
  for (let step = op + Op.Steps; step < op + int(op, Op.End); step = stepAfter(step)) {
    for (let target = step + Do.Operands + int(step, Do.Sources); target < stepAfter(step); target++) {
      for (let channel = 0; get(target, 0) >= 0 && channel < int(op, Op.Channels); channel++) {
        if (!isUnderWay(int(op, Op.Links) + channel * stride + int(target, 0) * Link.Size)) return false;
      }
    }
  }
  return true;
}
