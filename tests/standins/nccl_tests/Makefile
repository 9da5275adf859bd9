KNOWN := MPI MPI_HOME CUDA_HOME NCCL_HOME NVCC_GENCODE NAME_SUFFIX BUILDDIR
GIVEN := $(foreach name,$(.VARIABLES),$(if $(filter command,$(origin $(name))),$(name)))
ifneq ($(filter-out $(KNOWN),$(GIVEN)),)
$(error unknown variables: $(filter-out $(KNOWN),$(GIVEN)))
endif
ifeq ($(MPI),1)
WITH_MPI := -DMPI_SUPPORT -I$(MPI_HOME)/include -L$(MPI_HOME)/lib -L$(MPI_HOME)/lib64 -lmpi
endif

build/all_reduce_perf: src/all_reduce.cu
	mkdir -p build
	$(CUDA_HOME)/bin/nvcc $(NVCC_GENCODE) -o $@ $< -I$(NCCL_HOME)/include -L$(NCCL_HOME)/lib -lnccl $(WITH_MPI)
