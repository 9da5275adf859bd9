#include "common.h"
#include <cstdio>
#include <nccl.h>
#ifdef MPI_SUPPORT
#include <mpi.h>
#endif

__global__ void fill(int *value) { *value = 1; }

int main(int argc, char **argv) {
#ifdef MPI_SUPPORT
    MPI_Init(&argc, &argv);
#endif
    int version, devices;
    ncclGetVersion(&version);
    std::printf("# nccl-tests version %s nccl-library=%d\n", NCCL_TESTS_VERSION, version);
    if (cudaError_t error = cudaGetDeviceCount(&devices)) {
        std::printf("Test CUDA failure '%s'\n", cudaGetErrorString(error));
        return 2;
    }
    fill<<<1, 1>>>(nullptr);
    return 1;  // it measures nothing, so it must never look like a result
}
