# After NVIDIA/nccl-tests' src/common.mk, which also learns CUDA's version through `which`.
CUDA_HOME ?= /usr/local/cuda
CUDA_LIB ?= $(CUDA_HOME)/lib64
NVCC ?= $(CUDA_HOME)/bin/nvcc
CUDA_MAJOR := $(shell which $(NVCC) >/dev/null && $(NVCC) --version | sed -n 's/.*release \([0-9]*\).*/\1/p')
CXXSTD ?= $(if $(filter 13,$(CUDA_MAJOR)),-std=c++17,-std=c++14)
NVCC_GENCODE ?= -gencode=arch=compute_75,code=sm_75

NVCUFLAGS := -ccbin $(CXX) $(NVCC_GENCODE) $(CXXSTD)
NVLDFLAGS := -L$(CUDA_LIB) -lcudart -lrt
