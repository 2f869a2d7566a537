// One rank of an MPI library under measurement.
#include <mpi.h>

#include "driver.h"

#define WORLD MPI_COMM_WORLD

static MPI_Datatype datatype;
static MPI_Op op;
static int count, sendOffsets[MAX_RANKS], recvOffsets[MAX_RANKS];
static void *source;

static void allReduce(int root) { MPI_Allreduce(source, output, count, datatype, op, WORLD); }
static void reduce(int root) { MPI_Reduce(rank == root ? source : input, rank == root ? output : NULL, count, datatype, op, root, WORLD); }
static void scan(int root) { MPI_Scan(source, output, count, datatype, op, WORLD); }
static void broadcast(int root) { MPI_Bcast(output, count, datatype, root, WORLD); }
static void reduceScatter(int root) { MPI_Reduce_scatter_block(input, output, *sendCounts, datatype, op, WORLD); }
static void reduceScatterV(int root) { MPI_Reduce_scatter(input, output, sendCounts, datatype, op, WORLD); }
static void allGather(int root) { MPI_Allgather(source, count, datatype, output, count, datatype, WORLD); }
static void allGatherV(int root) { MPI_Allgatherv(source, count, datatype, output, recvCounts, recvOffsets, datatype, WORLD); }
static void gather(int root) { MPI_Gather(input, count, datatype, output, count, datatype, root, WORLD); }
static void gatherV(int root) { MPI_Gatherv(input, count, datatype, output, recvCounts, recvOffsets, datatype, root, WORLD); }
static void scatter(int root) { MPI_Scatter(input, *sendCounts, datatype, output, *sendCounts, datatype, root, WORLD); }
static void scatterV(int root) { MPI_Scatterv(input, sendCounts, sendOffsets, datatype, output, sendCounts[rank], datatype, root, WORLD); }
static void allToAll(int root) { MPI_Alltoall(input, *sendCounts, datatype, output, *sendCounts, datatype, WORLD); }
static void allToAllV(int root) { MPI_Alltoallv(input, sendCounts, sendOffsets, datatype, output, recvCounts, recvOffsets, datatype, WORLD); }
static void wait(int root) { barrier(); }

static void sendRecv(int root) {
  int next = rank + 1 == size ? 0 : rank + 1, previous = (rank == 0 ? size : rank) - 1;
  MPI_Sendrecv(input, count, datatype, next, 0, output, count, datatype, previous, 0, WORLD, MPI_STATUS_IGNORE);
}

static void pingPong(int root) {
  int peer = rank ^ 1;
  if (peer == size) return;
  if (rank < peer) MPI_Send(input, count, datatype, peer, 0, WORLD);
  MPI_Recv(output, count, datatype, peer, 0, WORLD, MPI_STATUS_IGNORE);
  if (rank > peer) MPI_Send(input, count, datatype, peer, 0, WORLD);
}

static void barrier(void) { MPI_Barrier(WORLD); }

#define CALL(name) if (is(#name)) return name;
#define TYPE(name, value) if (strcmp(type, #name) == 0) datatype = value;
#define OPERATOR(name, value) if (strcmp(operator, #name) == 0) op = value;

static Call prepare(void) {
  datatype = MPI_DATATYPE_NULL;
  op = MPI_OP_NULL;
  TYPE(int8, MPI_INT8_T) TYPE(int16, MPI_INT16_T) TYPE(int32, MPI_INT32_T) TYPE(int64, MPI_INT64_T)
  TYPE(uint8, MPI_UINT8_T) TYPE(uint16, MPI_UINT16_T) TYPE(uint32, MPI_UINT32_T) TYPE(uint64, MPI_UINT64_T)
  TYPE(float32, MPI_FLOAT) TYPE(float64, MPI_DOUBLE)
  OPERATOR(sum, MPI_SUM) OPERATOR(prod, MPI_PROD) OPERATOR(min, MPI_MIN) OPERATOR(max, MPI_MAX)
  OPERATOR(and, MPI_BAND) OPERATOR(or, MPI_BOR) OPERATOR(xor, MPI_BXOR)
  if (datatype == MPI_DATATYPE_NULL || op == MPI_OP_NULL) return NULL;

  count = inputBytes / width;
  source = inPlace ? MPI_IN_PLACE : input;
  for (int peer = 1; peer < size; peer++) {
    sendOffsets[peer] = sendOffsets[peer - 1] + sendCounts[peer - 1];
    recvOffsets[peer] = recvOffsets[peer - 1] + recvCounts[peer - 1];
  }
  CALL(allReduce) CALL(reduce) CALL(scan) CALL(broadcast) CALL(reduceScatter) CALL(reduceScatterV)
  CALL(allGather) CALL(allGatherV) CALL(gather) CALL(gatherV) CALL(scatter) CALL(scatterV)
  CALL(allToAll) CALL(allToAllV) CALL(sendRecv) CALL(pingPong)
  return is("barrier") ? wait : NULL;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);

  char version[MPI_MAX_LIBRARY_VERSION_STRING];
  int length;
  MPI_Get_library_version(version, &length);
  version[strcspn(version, ",\n")] = 0;
  // With no job to serve, it is the smallest program: for timing a start.
  if (argc > 1) serve(argv[1], strpbrk(version, "0123456789"));
  else MPI_Allreduce(MPI_IN_PLACE, &length, 1, MPI_INT, MPI_SUM, WORLD);
  MPI_Finalize();
}
