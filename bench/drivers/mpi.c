// One rank of an MPI library under measurement.
#include <mpi.h>

#include "driver.h"

static void allReduce(void) {
  MPI_Allreduce(output == input ? MPI_IN_PLACE : input, output, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static void barrier(void) {
  MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  terms = size;
  weight = size * (size + 1) / 2;

  char version[MPI_MAX_LIBRARY_VERSION_STRING];
  int length;
  MPI_Get_library_version(version, &length);
  version[strcspn(version, ",\n")] = 0;
  serve(argv[1], version + strcspn(version, "0123456789"));
  MPI_Finalize();
}
