---
description: The team's tool that describes a node, for bug reports.
# A file beside the component, so that the example needs no server. Yours is more likely an https:// address.
download: file:releases/node-report-{version}.sh
releases: {oldest: "1.0"}
