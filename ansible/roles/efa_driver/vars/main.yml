---
__efa_driver_marker: "{{ bakery_inputs }}/efa_driver-{{ efa_driver_version }}-{{ kernel_release }}.done"

# Of the module that module.yml is given.
__efa_driver_sources: "{{ __efa_driver_top.stdout }}/kernel/linux/{{ __efa_driver_module }}"
__efa_driver_dkms_name: "{{ __efa_driver_module | replace('_', '-') }}"
