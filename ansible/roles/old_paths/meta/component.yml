---
description: Links at the paths that older launchers use.
order: 120
# Again, for what the child adds.
in_a_child: repeat
