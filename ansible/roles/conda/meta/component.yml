---
description: conda from conda-forge, and named envs.
order: 20
logic: Conda
