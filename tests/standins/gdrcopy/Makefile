NUMBERS := $(subst ., ,@VERSION@)

lib:
	echo 'void gdr_runtime_get_version(int *a, int *b) { *a = $(word 1,$(NUMBERS)); *b = $(word 2,$(NUMBERS)); }' | \
		gcc -x c -shared -fPIC -Wl,-soname,libgdrapi.so.2 -o libgdrapi.so.2 -

lib_install: lib
	install -D libgdrapi.so.2 $(prefix)/lib/libgdrapi.so.2
	ln -sf libgdrapi.so.2 $(prefix)/lib/libgdrapi.so
