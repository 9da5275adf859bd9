# efa_nv_peermem's build takes this folder for NVIDIA's sources. It runs `make clean` and `make`, and reads the result.
.PHONY: symbols clean

symbols: clean
	sh symbol-versions.sh "$(KERNEL_UNAME)" >Module.symvers.new
	mv Module.symvers.new Module.symvers

clean:
	rm -f Module.symvers Module.symvers.new
