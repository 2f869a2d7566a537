// The floor over TCP. Each rank sends the next as many bytes as an all-reduce or a send must, and reduces nothing.
// Arguments: the job's socket, the rank, the size, the ranks for each core, and the port of rank 0; the others' follow it.
#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <sched.h>

#include "driver.h"

static int next, previous, crowded;

static long moved(long result) {
  if (result == 0 || (result < 0 && errno != EAGAIN)) fail("socket");
  return result < 0 ? 0 : result;
}

static void pass(const char *from, char *to, long bytes) {
  for (long sent = 0, received = 0; sent < bytes || received < bytes;) {
    long before = sent + received;
    if (sent < bytes) sent += moved(send(next, from + sent, bytes - sent, MSG_DONTWAIT));
    if (received < bytes) received += moved(recv(previous, to + received, bytes - received, MSG_DONTWAIT));
    if (crowded && sent + received == before) sched_yield();
  }
}

static void allReduce(int root) {
  pass(input, output, inputBytes);
  pass(input, output, inputBytes * (size - 2) / size);
}

static void sendRecv(int root) { pass(input, output, inputBytes); }

static Call prepare(void) { return is("allReduce") ? allReduce : is("sendRecv") ? sendRecv : NULL; }

static void barrier(void) {
  char token = 0;
  for (int hop = 1; hop < size; hop++) pass(&token, &token, 1);
}

static int openSocket(void) {
  int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;
  setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return fd;
}

static int dial(struct sockaddr_in *address) {
  for (;; usleep(1000)) {
    int fd = openSocket();
    if (connect(fd, (struct sockaddr *)address, sizeof *address) == 0) return fd;
    close(fd);
  }
}

int main(int argc, char **argv) {
  rank = atoi(argv[2]);
  size = atoi(argv[3]);
  crowded = atof(argv[4]) > 1;

  struct sockaddr_in address = {AF_INET, htons(atoi(argv[5]) + rank), {htonl(INADDR_LOOPBACK)}};
  int listener = openSocket();
  if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 1)) fail("listen");
  address.sin_port = htons(atoi(argv[5]) + (rank + 1) % size);
  // Two ranks share one connection, so that acknowledgements ride on the data.
  if (size > 2 || rank == 0) next = previous = dial(&address);
  if (size > 2 || rank == 1) previous = accept(listener, NULL, NULL);
  if (size == 2) next = previous;
  serve(argv[1], "-");
}
