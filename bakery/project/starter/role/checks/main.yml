---
# These run on a fresh instance of the image, which is registered only if they pass: `bakery docs boot-test`.
checks:
  - name: the greeting is in place
    run: grep -Fx -- "$example_greeting" /etc/greeting || fail "/etc/greeting lacks it"
