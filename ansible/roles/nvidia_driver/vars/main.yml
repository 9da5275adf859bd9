---
nvidia_driver_daemons: >-
  {{ ['nvidia-persistenced.service'] + (['nvidia-fabricmanager.service'] if 'fabric_manager' in nvidia_driver_extras else []) }}
