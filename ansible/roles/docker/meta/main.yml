---
dependencies: [prepare]
