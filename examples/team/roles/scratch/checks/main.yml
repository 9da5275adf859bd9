---
# The boot test runs these as the login user, on a fresh instance of the image. So does the gate, on each node.
checks:
  - name: the login user can write to /scratch
    run: rm "$(mktemp -p /scratch)"

  - name: old files in /scratch expire
    run: |
      rule=$(systemd-tmpfiles --cat-config | grep '^d /scratch ')
      [[ $rule == *" ${scratch_days}d" ]] || fail "the rule is: $rule"
