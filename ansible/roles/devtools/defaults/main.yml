---
devtools_packages: []
