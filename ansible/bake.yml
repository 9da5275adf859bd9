---
- name: Bake the image
  hosts: all
  become: true
  gather_facts: false
  vars:
    # Helpers, pinned package lists and uploads, unpacked here before Ansible starts.
    bakery_inputs: /var/tmp/bakery
    bakery_bin: /var/tmp/bakery/bin
    bakery_build: /var/tmp/bakery/build
    mitogen_ssh_compression: false

  tasks:
    - name: Run bakery's roles
      ansible.builtin.include_role:
        name: "{{ bakery_role }}"
      loop: "{{ ['prepare'] + bakery_roles }}"
      loop_control:
        loop_var: bakery_role

    - name: Gather facts, if the recipe has roles
      ansible.builtin.setup:
      when: bakery_own_roles | length > 0

    # By path, so that their names cannot clash with ours.
    - name: Run the recipe's roles # noqa: role-name[path]
      ansible.builtin.include_role:
        name: "{{ playbook_dir }}/own/{{ bakery_role }}"
        public: true
      loop: "{{ bakery_own_roles }}"
      loop_control:
        loop_var: bakery_role

  # After the handlers.
  post_tasks:
    - name: Clean up
      ansible.builtin.include_role:
        name: cleanup
