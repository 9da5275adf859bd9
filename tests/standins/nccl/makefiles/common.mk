CUDA_HOME ?= /usr/local/cuda
CUDA_LIB ?= $(CUDA_HOME)/lib64
NVCC ?= $(CUDA_HOME)/bin/nvcc
# The real default is a list of GPUs that depends on CUDA's version.
NVCC_GENCODE ?= -gencode=arch=compute_80,code=sm_80
