// The floor on one machine. Each rank fills its output by copying its own input, and waits for nobody.
// Its barrier is one cache line from each rank. Arguments: the job's socket, the rank, the size, and the ranks for each core.
#include <fcntl.h>
#include <sched.h>

#include "driver.h"

static volatile long (*lines)[16];
static int crowded;

static void barrier(void) {
  static long turn;
  lines[rank][0] = ++turn;
  for (int peer = 0; peer < size; peer++) while (peer != rank && lines[peer][0] < turn) if (crowded) sched_yield();
}

static void wait(int root) { barrier(); }

static void copy(int root) {
  static char *spare;
  static long spareBytes;
  if (rootWrites ? rank != root : is("broadcast") && rank == root) return;
  // In place there is nothing of its own to copy from.
  if (inPlace && spareBytes != inputBytes) spare = memset(realloc(spare, spareBytes = inputBytes), 1, inputBytes);
  for (long done = 0; done < outputBytes && inputBytes > 0; done += inputBytes) {
    if (inPlace && !rootReads && output + done == input && outputBytes > inputBytes) continue;
    memcpy(output + done, inPlace ? spare : input, outputBytes - done < inputBytes ? outputBytes - done : inputBytes);
  }
}

static Call prepare(void) { return is("barrier") ? wait : copy; }

int main(int argc, char **argv) {
  rank = atoi(argv[2]);
  size = atoi(argv[3]);
  crowded = atof(argv[4]) > 1;
  char path[4096];
  snprintf(path, sizeof path, "%s.lines", argv[1]);
  int fd = open(path, O_RDWR | O_CREAT, 0600);
  if (ftruncate(fd, MAX_RANKS * sizeof *lines)) fail(path);
  lines = mmap(NULL, MAX_RANKS * sizeof *lines, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  serve(argv[1], "-");
}
