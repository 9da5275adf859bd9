---
# The link ends in the download's own file name, because rpm, apt and pip go by a file's suffix.
- name: Wait for the download of {{ bakery_step.download }}
  ansible.builtin.shell:
    cmd: |
      set -eu
      verified=$({{ bakery_bin }}/fetch {{ bakery_step.download | quote }})
      mkdir -p {{ bakery_step.path | dirname | quote }}
      ln -f "$verified" {{ bakery_step.path | quote }}
    creates: "{{ bakery_step.path }}"
