---
# Holds the place of a role of `galaxy` for the commands that work without it, such as `check`.
- name: Refuse to bake without the role
  ansible.builtin.fail:
    msg: This role of the recipe's `galaxy` was not fetched. Run `bakery lock`.
