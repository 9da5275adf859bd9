# After NVIDIA/nccl-tests' Makefile. Unlike it, this refuses a variable that the real build does not read.
KNOWN := MPI MPI_HOME CUDA_HOME CUDA_LIB NCCL_HOME NVCC NVCC_GENCODE CXX CXXSTD NAME_SUFFIX DSO BUILDDIR
GIVEN := $(foreach name,$(.VARIABLES),$(if $(filter command,$(origin $(name))),$(name)))
ifneq ($(filter-out $(KNOWN),$(GIVEN)),)
$(error unknown variables: $(filter-out $(KNOWN),$(GIVEN)))
endif

BUILDDIR ?= build

default:
	$(MAKE) -C src build BUILDDIR=$(abspath $(BUILDDIR))
