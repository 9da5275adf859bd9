---
# In memory, since it holds secrets and unmasked output.
__recipe_scripts_folder: /run/bakery-script
