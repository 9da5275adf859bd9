dnl Without the option, the real one turns this on only where the build runs on EC2.
AC_DEFUN([AX_CHECK_PLATFORM_AWS], [
  AC_ARG_ENABLE([platform-aws])
  AM_CONDITIONAL([WANT_PLATFORM_AWS], [test "$enable_platform_aws" = yes])])
