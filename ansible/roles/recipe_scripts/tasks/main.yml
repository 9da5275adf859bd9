---
# The playbook runs this role once for each script. action_plugins/recipe_script.py shows the output as it comes.
- name: Run {{ bakery_step.script }}
  recipe_script:
    source: "{{ playbook_dir }}/scripts/{{ bakery_step.script }}"
    destination: "{{ bakery_inputs }}/scripts/{{ bakery_step.script }}"
    user: "{{ bakery_step.user }}"
    interpreter: "{{ bakery_step.interpreter }}"
    folder: "{{ __recipe_scripts_folder }}"
    sudoers: "{{ __recipe_scripts_sudoers }}"
