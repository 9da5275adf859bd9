---
# A file in /scratch is deleted once it has not been used for this many days.
scratch_days: 30
