# After NVIDIA/gdrcopy's src/gdrdrv/Makefile: its variables, which of them it exports, and when it works them out.
ifneq ($(KERNELRELEASE),)

obj-m := nv-p2p-dummy.o gdrdrv.o
ccflags-y += -I$(NVIDIA_SRC_DIR)
#% if since("2.4.3")
ifeq ($(HAVE_VM_FLAGS_SET),y)
ccflags-y += -DGDRDRV_HAVE_VM_FLAGS_SET
endif
#% endif
#% if since("2.5")
ifeq ($(HAVE_PROC_OPS),y)
ccflags-y += -DGDRDRV_HAVE_PROC_OPS
endif
#% endif

else

KVER ?= $(shell uname -r)
KDIR := /lib/modules/$(KVER)/build
export NVIDIA_SRC_DIR ?= $(shell find /usr/src/nvidia-* -name nv-p2p.c -print -quit | xargs dirname)

#% if since("2.4.3")
# The real one searches $(NVIDIA_SRC_DIR)/ whatever its value. This stops where that would take many minutes.
SEARCHED = $(or $(NVIDIA_SRC_DIR),$(error NVIDIA_SRC_DIR is empty, so grep would search the whole disk))/
CONF_SCRIPT_DIR ?= $(PWD)/../../scripts
#% endif
#% if since("2.5")
_NVIDIA_IS_OPENSOURCE := $(shell grep -r MODULE_LICENSE $(SEARCHED) | grep -q GPL && echo y)
_HAVE_VM_FLAGS_SET := $(shell $(CONF_SCRIPT_DIR)/test_gdrdrv_HAVE_VM_FLAGS_SET.sh -k $(KVER))
_HAVE_PROC_OPS := $(shell $(CONF_SCRIPT_DIR)/test_gdrdrv_HAVE_PROC_OPS.sh -k $(KVER))
export NVIDIA_IS_OPENSOURCE ?= $(_NVIDIA_IS_OPENSOURCE)
export HAVE_VM_FLAGS_SET ?= $(_HAVE_VM_FLAGS_SET)
export HAVE_PROC_OPS ?= $(_HAVE_PROC_OPS)
#% elif since("2.4.3")
export NVIDIA_IS_OPENSOURCE ?= $(shell grep -r MODULE_LICENSE $(SEARCHED) | grep -q GPL && echo y)
export HAVE_VM_FLAGS_SET ?= $(shell $(CONF_SCRIPT_DIR)/test_gdrdrv_HAVE_VM_FLAGS_SET.sh -k $(KVER))
#% endif

build:
	$(MAKE) -C $(KDIR) $(MAKE_PARAMS) M=$(PWD) @QUICK@ modules

clean:
	rm -f *.o *.ko

endif
