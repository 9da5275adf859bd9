# After NVIDIA/nccl's Makefile: DIRECTORY.TARGET makes that target there.
BUILDDIR ?= $(abspath ./build)

default: src.build

src.%:
	$(MAKE) -C src $* BUILDDIR=$(abspath $(BUILDDIR))
