---
description: Compilers and everyday tools.
order: 10
in_a_child: extend
formats: {packages: package}
