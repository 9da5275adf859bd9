# After NVIDIA/nccl-tests' src/Makefile: it looks for NCCL in lib alone, for MPI in lib and lib64, and sets no rpath.
include common.mk

MPI ?= 0
NVCUFLAGS += -I$(NCCL_HOME)/include
NVLDFLAGS += -L$(NCCL_HOME)/lib -lnccl
ifeq ($(MPI),1)
NVCUFLAGS += -DMPI_SUPPORT -I$(MPI_HOME)/include
NVLDFLAGS += -L$(MPI_HOME)/lib -L$(MPI_HOME)/lib64 -lmpi
endif

build: all_reduce.cu common.h
	mkdir -p $(BUILDDIR)
	$(NVCC) -o $(BUILDDIR)/all_reduce_perf$(NAME_SUFFIX) $(NVCUFLAGS) $< $(NVLDFLAGS)
