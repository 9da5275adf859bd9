---
# Other people's roles and collections. bakery fetches them, and pins them in bakery.lock.
roles:
  # A folder, so that the example needs no server. `src` is more often a name on Galaxy or a git address.
  - name: platform.banner
    src: ./vendor/banner
