# After aws/aws-ofi-nccl's src/Makefile.am: the names that it installs.
sources = nccl_ofi_interface_nvidia.cpp
if WANT_PLATFORM_AWS
sources += platform-aws.cpp
endif

AM_LDFLAGS = -module -avoid-version
lib_LTLIBRARIES = libnccl-net-ofi.la
libnccl_net_ofi_la_SOURCES = $(sources)

#% if since("1.17")
lib_LTLIBRARIES += libnccl-net.la
libnccl_net_la_SOURCES = $(sources)
#% else
install-exec-hook:
	ln -sf libnccl-net-ofi.so $(DESTDIR)$(libdir)/libnccl-net.so
#% endif
