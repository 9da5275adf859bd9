dnl After aws/aws-ofi-nccl's configure.ac and m4/check_pkg_*.m4: its tools, its options and where it looks.
#% if since("1.19")
AC_INIT([aws-ofi-nccl], m4_esyscmd_s([m4/get_version.sh]))
#% else
AC_INIT([aws-ofi-nccl], [@VERSION@])
#% endif
AC_PREREQ([2.69])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
dnl The real one only warns.
AS_IF([test -n "$ac_unrecognized_opts"], [AC_MSG_ERROR([unrecognized options: $ac_unrecognized_opts])])
AM_INIT_AUTOMAKE([foreign no-dependencies])
AC_PROG_CXX
LT_INIT([shared disable-static pic-only])

AC_ARG_WITH([libfabric], [], [
  libfabric_libdir=lib
  AS_IF([test -d "$withval/lib64"], [libfabric_libdir=lib64])
  CPPFLAGS="-isystem $withval/include $CPPFLAGS"
  LDFLAGS="-L$withval/$libfabric_libdir $LDFLAGS"])
AC_SEARCH_LIBS([fi_getinfo], [fabric], [], [AC_MSG_ERROR([no working libfabric])])

AC_ARG_WITH([cuda], [], [
  CPPFLAGS="-DHAVE_CUDA -isystem $(realpath "$withval")/include $CPPFLAGS"
  LDFLAGS="-L$(realpath "$withval")/lib64 $LDFLAGS"])
LIBS="-ldl -lrt -lpthread $LIBS"
AC_SEARCH_LIBS([cudaRuntimeGetVersion], [cudart_static], [], [AC_MSG_ERROR([no CUDA runtime])])

AC_ARG_WITH([hwloc], [], [CPPFLAGS="-isystem $withval/include $CPPFLAGS" LDFLAGS="-L$withval/lib $LDFLAGS"])
AC_SEARCH_LIBS([hwloc_topology_init], [hwloc], [], [AC_MSG_ERROR([no hwloc])])

AC_ARG_WITH([mpi])
AC_ARG_ENABLE([tests])
AC_ARG_ENABLE([werror])
AX_CHECK_PLATFORM_AWS

AC_CONFIG_FILES([Makefile src/Makefile])
AC_OUTPUT
