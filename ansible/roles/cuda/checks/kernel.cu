#include <cstdio>

__global__ void answer(int *value) { *value = 42; }

int main() {
    int *value;
    cudaError_t error = cudaMallocManaged(&value, sizeof *value);
    if (error == cudaSuccess) {
        answer<<<1, 1>>>(value);
        error = cudaGetLastError();
    }
    if (error == cudaSuccess) error = cudaDeviceSynchronize();
    std::puts(cudaGetErrorString(error));
    return error != cudaSuccess || *value != 42;
}
