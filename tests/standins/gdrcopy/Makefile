# After NVIDIA/gdrcopy's Makefile: its targets for the library, and the variables that place it.
prefix ?= /usr/local
libdir ?= $(prefix)/lib
includedir ?= $(prefix)/include
LIB_MAJOR_VER ?= $(shell awk '/define GDR_API_MAJOR_VERSION/ { print $$3 }' include/gdrapi.h)
LIB_MINOR_VER ?= $(shell awk '/define GDR_API_MINOR_VERSION/ { print $$3 }' include/gdrapi.h)
SONAME := libgdrapi.so.$(LIB_MAJOR_VER)
LIBRARY := $(SONAME).$(LIB_MINOR_VER)

all:
	$(error The default target also builds the tests, which need CUDA)

lib:
	$(CC) -shared -fPIC -Iinclude -Wl,-soname,$(SONAME) -o src/$(LIBRARY) src/gdrapi.c

lib_install: lib
	install -D -t $(DESTDIR)$(libdir) src/$(LIBRARY)
	install -D -m 0644 -t $(DESTDIR)$(includedir) include/*
	ln -sf $(LIBRARY) $(DESTDIR)$(libdir)/$(SONAME)
	ln -sf $(SONAME) $(DESTDIR)$(libdir)/libgdrapi.so
