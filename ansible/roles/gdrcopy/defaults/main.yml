---
# gdrcopy_archive, the path of the verified download, and gdrcopy_version come from the bake.
gdrcopy_build_folder: "{{ bakery_build }}/gdrcopy-{{ gdrcopy_version }}"
