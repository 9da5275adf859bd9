---
- name: Start on conda and the envs
  ansible.builtin.command:
    argv: "{{ [bakery_bin ~ '/conda-ahead', 'conda', '/opt/conda'] + conda_envs }}"
    stdin: "{{ bakery_secrets | default({}) | to_json }}"
  register: __conda_ahead
  changed_when: false
