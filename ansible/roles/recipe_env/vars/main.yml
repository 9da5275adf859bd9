---
# Its name sorts last, so that its values win over those of other profiles.
recipe_env_profile: /etc/profile.d/zz-bakery-env.sh
recipe_env_wanted: "{{ bakery_env | tojson }}"
# These say where the node's own programs lie, and would break a container's.
__recipe_env_not_for_containers: [PATH, LD_LIBRARY_PATH, LD_PRELOAD, PYTHONHOME]
