---
# It also needs the facts of the role `kernel`, which its tasks assert. As a dependency, that would run again.
dependencies: [prepare]
