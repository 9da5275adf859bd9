---
__nccl_tests_prefix: /opt/nccl-tests
__nccl_tests_build_id: nccl_tests-{{ nccl_tests_version }}-{{ nccl_tests_gencode | hash('sha1') }}
__nccl_tests_marker: "{{ bakery_inputs }}/{{ __nccl_tests_build_id }}.done"
