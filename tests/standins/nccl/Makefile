NUMBERS := $(subst ., ,@VERSION@)

src.build:
	python3 -V
	mkdir -p build/lib build/include
	sed 's/@1/$(word 1,$(NUMBERS))/; s/@2/$(word 2,$(NUMBERS))/; s/@3/$(word 3,$(NUMBERS))/' nccl.h.in >build/include/nccl.h
	$(CUDA_HOME)/bin/nvcc $(NVCC_GENCODE) -shared -Xcompiler -fPIC -Xlinker -soname=libnccl.so.2 -Ibuild/include \
		-o build/lib/libnccl.so.@VERSION@ nccl.cu
	ln -s libnccl.so.@VERSION@ build/lib/libnccl.so.2
	ln -s libnccl.so.2 build/lib/libnccl.so
