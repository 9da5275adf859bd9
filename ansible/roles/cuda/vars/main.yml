---
__cuda_env: /opt/bakery/cuda
__cuda_conda_home: /usr/local/cuda-{{ cuda_release }}-conda
__cuda_marker: "{{ bakery_inputs }}/cuda-{{ cuda_release }}-{{ cuda_source }}.done"
