---
description: conda from conda-forge, and named envs.
# After the compiles, beside which its envs are made.
order: 102
logic: Conda
