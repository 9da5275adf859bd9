---
nvidia_driver_daemons: >-
  {{ ['nvidia-persistenced.service'] + (['nvidia-fabricmanager.service'] if 'fabric_manager' in nvidia_driver_extras else []) }}
__nvidia_driver_marker_stem: >-
  {{ bakery_inputs }}/nvidia_driver-{{ nvidia_driver_version }}-{{ nvidia_driver_flavour }}-{{ kernel_release }}
