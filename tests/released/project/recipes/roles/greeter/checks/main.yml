---
checks:
  - name: the greeting is in place
    run: |
      grep -F "$greeting" /opt/greeting || fail "/opt/greeting lacks it"
      record greeting "$greeting"
  - name: the targets are named
    each: bakery_targets
    when: "'docker' not in bakery_components"
    timeout: 60
    run: grep -F "$item" /opt/greeting
  - name: a GPU answers
    needs: [gpu]
    run: nvidia-smi
