---
# In memory, since it holds secrets and unmasked output.
__recipe_scripts_folder: /run/bakery-script
__recipe_scripts_sudoers: /etc/sudoers.d/zz-bakery-script
