---
__gdrcopy_marker: "{{ bakery_inputs }}/gdrcopy-{{ gdrcopy_version }}-{{ kernel_release }}.done"
# The header is TOP/include/gdrapi.h.
__gdrcopy_top: "{{ __gdrcopy_header.files[0].path | dirname | dirname }}"
__gdrcopy_dkms_folder: /usr/src/gdrdrv-{{ gdrcopy_version }}
