---
# Of the key that signs AWS's installer, as the EC2 User Guide gives it.
efa_key_fingerprint: 4E9091BCBB97A96B26B15E59A05480B1DD2D3CCC
