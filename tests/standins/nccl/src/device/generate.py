#!/usr/bin/env python3
print("__global__ void ncclDevKernel() {}")
