// What the drivers in C share. The protocol and the method are described in ../job.js.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define LOOP_LIMIT 16
#define COPY_LIMIT 256

static int rank, size;
// A right output holds this many inputs, whose ranks, counted from 1, add up to `weight`.
static int terms, weight;
static long count;
static float *input, *spare, *output;
static float values[8], patterns[8][COPY_LIMIT];

static void fail(const char *what) {
  perror(what);
  exit(1);
}

static long long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void resize(long length) {
  if (length == count) return;
  count = length;
  free(input);
  free(spare);
  if (posix_memalign((void **)&input, 64, count * 4) || posix_memalign((void **)&spare, 64, count * 4)) fail("alloc");
}

// The including file defines these.
static void allReduce(void);
static void barrier(void);

static void repeat(long calls) {
  for (long call = calls - 1; call >= 0; call--) {
    if (count > COPY_LIMIT) memset(input, 0x40 + (call & 7), count * 4);
    else if (count > LOOP_LIMIT) memcpy(input, patterns[call & 7], count * 4);
    else for (long i = 0; i < count; i++) ((volatile float *)input)[i] = values[call & 7];
    allReduce();
  }
}

static void check(FILE *replies) {
  long wrong = 0;
  for (long i = 0; i < count; i++) input[i] = (i % 1021 + 1) * (rank + 1);
  allReduce();
  for (long i = 0; i < count; i++) wrong += output[i] != (i % 1021 + 1) * weight;
  fprintf(replies, "%ld\n", wrong);
}

static void measure(FILE *replies, long untimed, long timed) {
  repeat(untimed);
  output[0] = output[count - 1] = 0;
  barrier();
  long long start = now();
  repeat(timed);
  long long end = now();
  barrier();
  long wrong = 0;
  float expected = values[0] * terms;
  for (long i = 0; i < count; i++) wrong += !(fabsf(output[i] - expected) < expected * 1e-4f);
  fprintf(replies, "%ld %lld %lld\n", wrong, start, end);
}

static void serve(const char *path, const char *version) {
  for (int i = 0; i < 8; i++) memset(&values[i], 0x40 + i, 4);
  for (int i = 0; i < 8; i++) memset(patterns[i], 0x40 + i, sizeof patterns[i]);

  struct sockaddr_un address = {.sun_family = AF_UNIX};
  strncpy(address.sun_path, path, sizeof address.sun_path - 1);
  int link = socket(AF_UNIX, SOCK_STREAM, 0);
  if (connect(link, (struct sockaddr *)&address, sizeof address)) fail(path);
  FILE *commands = fdopen(link, "r"), *replies = fdopen(dup(link), "w");
  setlinebuf(replies);

  fprintf(replies, "%d %d %d %s\n", rank, size, getpid(), version);

  char verb[16];
  long elements, untimed, timed;
  int inPlace;
  while (fscanf(commands, "%15s %*s %ld %d %ld %ld", verb, &elements, &inPlace, &untimed, &timed) == 5) {
    resize(elements);
    output = inPlace ? input : spare;
    if (strcmp(verb, "check") == 0) check(replies);
    else measure(replies, untimed, timed);
  }
}
