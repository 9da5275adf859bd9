---
__prepare_cloud_init_settings: /etc/cloud/cloud.cfg.d/90-bakery-no-upgrades.cfg
