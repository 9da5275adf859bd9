/* Prints the one-way time between two ranks for each message size among the arguments. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static double round_trips(char *buffer, int size, int rank, int count) {
    double started = MPI_Wtime();
    for (int trip = 0; trip < count; trip++) {
        if (rank == 0) MPI_Send(buffer, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        MPI_Recv(buffer, size, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) MPI_Send(buffer, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    }
    return (MPI_Wtime() - started) / count;
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int argument = 1; argument < argc; argument++) {
        int size = atoi(argv[argument]);
        char *buffer = calloc(size, 1);
        round_trips(buffer, size, rank, 1);
        /* About a fifth of a second for each size. */
        int count = 3 + (int)(0.2 / (round_trips(buffer, size, rank, 3) + 1e-6));
        MPI_Bcast(&count, 1, MPI_INT, 0, MPI_COMM_WORLD);
        double seconds = round_trips(buffer, size, rank, count);
        if (rank == 0) printf("%d bytes %.3f us\n", size, seconds / 2 * 1e6);
        free(buffer);
    }
    return MPI_Finalize();
}
