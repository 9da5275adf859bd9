---
# The programs that launchers expect in /opt/amazon/efa/bin, and where the real ones may be.
old_paths_programs: [mpirun, orted, prted, fi_info]
old_paths_search: /opt/amazon/openmpi/bin:/opt/amazon/openmpi5/bin:/usr/bin
