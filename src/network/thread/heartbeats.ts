// The heartbeats are TCP's own. A stopped or busy rank's kernel answers them, so only a lost host or link is silent.
import { silenceOf, startHeartbeats } from '../../os/socket.js';

const CHECK_MS = 500;
/** So many heartbeats must go unanswered. */
const BEATS = 4;

const watched = new Set<{ fd: number; timeout: number; onSilent(): void }>();
let timer: NodeJS.Timeout | undefined;

function check(): void {
  for (const socket of watched) {
    if (silenceOf(socket.fd) < socket.timeout) continue;
    watched.delete(socket);
    socket.onSilent();
  }
  if (watched.size > 0) return;
  clearInterval(timer);
  timer = undefined;
}

/** Calls `onSilent` if the other host acknowledges nothing for `timeout` ms. Call the result before closing the socket. */
export function watchForSilence(fd: number, timeout: number, onSilent: () => void): () => void {
  if (timeout === Infinity) return () => {};
  const socket = { fd, timeout, onSilent };
  startHeartbeats(fd, timeout / BEATS);
  watched.add(socket);
  timer ??= setInterval(check, CHECK_MS);
  return () => void watched.delete(socket);
}
