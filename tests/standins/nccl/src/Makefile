# After NVIDIA/nccl's src/Makefile: what it leaves under BUILDDIR. Python generates the real one's kernels.
include ../makefiles/common.mk
include ../makefiles/version.mk

SONAME := libnccl.so.$(NCCL_MAJOR)
LIBRARY := $(SONAME).$(NCCL_MINOR).$(NCCL_PATCH)

build:
	mkdir -p $(BUILDDIR)/include $(BUILDDIR)/lib
	sed 's/$${nccl:Major}/$(NCCL_MAJOR)/; s/$${nccl:Minor}/$(NCCL_MINOR)/; s/$${nccl:Patch}/$(NCCL_PATCH)/' \
		nccl.h.in >$(BUILDDIR)/include/nccl.h
	device/generate.py >$(BUILDDIR)/kernels.cu
	$(NVCC) -ccbin $(CXX) $(NVCC_GENCODE) -shared -Xcompiler -fPIC -Xlinker -soname=$(SONAME) -I$(BUILDDIR)/include \
		-L$(CUDA_LIB) -o $(BUILDDIR)/lib/$(LIBRARY) init.cc $(BUILDDIR)/kernels.cu
	ln -s $(LIBRARY) $(BUILDDIR)/lib/$(SONAME)
	ln -s $(SONAME) $(BUILDDIR)/lib/libnccl.so
