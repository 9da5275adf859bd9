obj-m := gdrdrv.o

build:
	ls /usr/src/nvidia-*/nv-p2p.c
	$(CONF_SCRIPT_DIR)/probe -k $(KVER)
	$(MAKE) -C /lib/modules/$(KVER)/build M=$(CURDIR) modules
