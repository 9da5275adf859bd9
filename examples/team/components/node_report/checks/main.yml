---
checks:
  - name: node-report runs, and is the recipe's version
    run: |
      report=$(/opt/team/bin/node-report)
      grep -Fx "node-report $node_report_version" <<<"$report" || fail "it printed: $report"
