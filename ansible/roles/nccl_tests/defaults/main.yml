---
# nccl_tests_archive, the path of the verified download, nccl_tests_version and nccl_tests_gencode come from the bake.
nccl_tests_build_folder: "{{ bakery_build }}/{{ __nccl_tests_build_id }}"
