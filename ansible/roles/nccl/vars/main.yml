---
__nccl_cuda_home: /usr/local/cuda
__nccl_prefix: /opt/bakery/nccl
__nccl_build_id: "{{ [nccl_source, nccl_tag | default(none), nccl_gencode] | to_json | hash('sha1') }}"
__nccl_marker_stem: "{{ bakery_inputs }}/nccl-{{ nccl_version }}-{{ __nccl_build_id }}"
