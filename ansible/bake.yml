---
# bakery gives three lists of steps (bakery/bake/playbook.py). A step runs one task file of one role.
# Roles are named by their paths, so that a user's names cannot clash with ours.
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
    # From the environment, so that no file holds them. bakery passes one JSON object; by hand, export each name.
    bakery_secrets: >-
      {{ dict(bakery_secret_names | default([]) | zip(query('ansible.builtin.env', *bakery_secret_names | default([]))))
         | combine(lookup('ansible.builtin.env', 'BAKERY_SECRETS') | default('{}', true) | from_json) }}
    # Modules would write their arguments to the builder's journal, and a snapshot keeps a deleted file's blocks.
    ansible_no_target_syslog: true

  # Ansible runs the notified handlers at the end of `pre_tasks`, and again at the end of `tasks`.
  pre_tasks:
    - name: Run the recipe's `before` roles
      ansible.builtin.include_role: &step
        name: "{{ playbook_dir }}/{{ bakery_step.through | default(bakery_step.role) }}"
        tasks_from: "{{ bakery_step.tasks }}"
        public: "{{ bakery_step.public }}"
      loop: "{{ bakery_before_steps }}"
      loop_control:
        loop_var: bakery_step

  # Named here, it runs once, however many roles depend on it.
  roles:
    - prepare

  tasks:
    - name: Install the components and files
      ansible.builtin.include_role: *step
      loop: "{{ bakery_component_steps }}"
      loop_control:
        loop_var: bakery_step

    # A loop loads all its roles at once. In a loop of their own, these roles' variables cannot reach the components.
    - name: Run the recipe's roles
      ansible.builtin.include_role: *step
      loop: "{{ bakery_own_steps }}"
      loop_control:
        loop_var: bakery_step

  post_tasks:
    - name: Clean up
      ansible.builtin.include_role:
        name: cleanup
