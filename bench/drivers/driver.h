// What the drivers in C share. The protocol and the method are described in ../job.js.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define LOOP_LIMIT 32
#define COPY_LIMIT 1024
#define MAX_RANKS 128

unsigned long crc32_z(unsigned long, const void *, size_t);

static int rank, size;
// The task, as ../task.js describes it.
static char operation[32], type[16], operator[8], tile[1024];
static long width, inputBytes, outputBytes, inputAt, outputAt;
static int inPlace, rootReads, rootWrites, sendCounts[MAX_RANKS], recvCounts[MAX_RANKS];
static char *input, *output;

// The including file defines these. `prepare` gives the call for the task, or NULL.
typedef void (*Call)(int root);
static Call prepare(void);
static void barrier(void);

static int is(const char *name) {
  return strcmp(operation, name) == 0;
}

static void fail(const char *what) {
  perror(what);
  exit(1);
}

static long long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

typedef struct {
  char *start;
  long bytes;
} Buffer;

static char *resize(Buffer *buffer, long bytes) {
  if (bytes == buffer->bytes) return buffer->start;
  if (buffer->bytes > 0) munmap(buffer->start, buffer->bytes);
  buffer->bytes = bytes;
  buffer->start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (buffer->start == MAP_FAILED) fail("mmap");
  return buffer->start;
}

static int readTask(FILE *commands) {
  static Buffer first, second;
  int read = fscanf(commands, "%*s %31s %15s %7s %ld %ld %ld %ld %ld %d %d %d %1023s", operation, type, operator, &width,
                    &inputBytes, &outputBytes, &inputAt, &outputAt, &inPlace, &rootReads, &rootWrites, tile);
  for (int peer = 0; peer < size; peer++) read += fscanf(commands, "%d", &sendCounts[peer]);
  for (int peer = 0; peer < size; peer++) read += fscanf(commands, "%d", &recvCounts[peer]);
  char *start = resize(&first, outputAt + outputBytes + 1);
  output = start + outputAt;
  input = (inPlace ? start : resize(&second, inputAt + inputBytes + 1)) + inputAt;
  return read == 12 + 2 * size;
}

static char patterns[8][COPY_LIMIT];

static void rewrite(int pattern) {
  if (inputBytes > COPY_LIMIT) memset(input, 0x40 + pattern, inputBytes);
  else if (inputBytes > LOOP_LIMIT) memcpy(input, patterns[pattern], inputBytes);
  else for (long i = 0; i < inputBytes / 4; i++) ((volatile int *)input)[i] = pattern;
}

static void repeat(Call call, long calls) {
  for (int root = 0; calls > 0; calls--, root = root + 1 == size ? 0 : root + 1) {
    if (!rootReads || root == rank) rewrite(calls & 7);
    call(root);
  }
}

static void check(Call call, FILE *replies) {
  int root = size - 1;
  long filled = 0;
  memset(output, 0, outputBytes);
  for (char *digits = tile; *digits && filled < inputBytes; digits += 2) sscanf(digits, "%2hhx", &input[filled++]);
  for (; filled < inputBytes; filled *= 2) memcpy(input + filled, input, 2 * filled < inputBytes ? filled : inputBytes - filled);
  call(root);
  fprintf(replies, "%lu\n", rootWrites && rank != root ? 0 : crc32_z(0, output, outputBytes));
}

static void measure(Call call, FILE *replies, long untimed, long timed) {
  repeat(call, untimed);
  barrier();
  long long start = now();
  repeat(call, timed);
  long long end = now();
  barrier();
  fprintf(replies, "%lld %lld\n", start, end);
}

static void serve(const char *path, const char *version) {
  for (int i = 0; i < 8; i++) memset(patterns[i], 0x40 + i, COPY_LIMIT);

  struct sockaddr_un address = {.sun_family = AF_UNIX};
  strncpy(address.sun_path, path, sizeof address.sun_path - 1);
  int link = socket(AF_UNIX, SOCK_STREAM, 0);
  if (connect(link, (struct sockaddr *)&address, sizeof address)) fail(path);
  FILE *commands = fdopen(link, "r"), *replies = fdopen(dup(link), "w");
  setlinebuf(replies);

  fprintf(replies, "%d %d %d %s\n", rank, size, getpid(), version);

  char verb[16];
  long untimed, timed;
  while (fscanf(commands, "%15s %ld %ld", verb, &untimed, &timed) == 3 && readTask(commands)) {
    Call call = prepare();
    if (!call) fprintf(replies, "unsupported\n");
    else if (strcmp(verb, "check") == 0) check(call, replies);
    else measure(call, replies, untimed, timed);
  }
}
