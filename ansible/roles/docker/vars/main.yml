---
__docker_marker: "{{ bakery_inputs }}/docker-toolkit-{{ docker_toolkit_version }}.done"
__docker_toolkit_files: "{{ __docker_found.files | map(attribute='path') | reject('search', '[.]src[.]rpm$') }}"
