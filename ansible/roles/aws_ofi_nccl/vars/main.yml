---
__aws_ofi_nccl_prefixes:
  source: /opt/aws-ofi-nccl
  installer: /opt/amazon/ofi-nccl
__aws_ofi_nccl_prefix: "{{ __aws_ofi_nccl_prefixes['source' if aws_ofi_nccl_source == 'source' else 'installer'] }}"
__aws_ofi_nccl_marker: "{{ bakery_inputs }}/aws_ofi_nccl-{{ aws_ofi_nccl_version }}.done"
# libnccl-net.so sorts after libnccl-net-ofi.so.
__aws_ofi_nccl_plugin: "{{ __aws_ofi_nccl_found.files | map(attribute='path') | sort | last }}"
__aws_ofi_nccl_libc: "{{ __aws_ofi_nccl_cached.stdout_lines | select('search', 'libc.so.6 .*64') | first | split | last }}"
# A release's archive has a configure script. For a tag's, the build makes one.
__aws_ofi_nccl_has_configure: "{{ __aws_ofi_nccl_download.stdout_lines | length > 1 }}"
__aws_ofi_nccl_autotools: [autoconf, automake, libtool]
