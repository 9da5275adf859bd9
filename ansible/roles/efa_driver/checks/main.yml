---
checks:
  - name: the efa module is the recipe's version
    needs: [modules]
    run: |
      found=$(module_info efa version)
      [[ $found == "$efa_driver_version"* ]] || fail "the efa module is $found, and the recipe says $efa_driver_version"
