---
description: rdma-core, libfabric and Open MPI.
# After NVIDIA's driver, against which the installer's module is built.
order: 70
logic: Efa
builds_modules: true
formats: {version: version, key_url: url}
checksums:
  # From the EC2 User Guide and ParallelCluster.
  https://efa-installer.amazonaws.com/aws-efa-installer-1.51.0.tar.gz: 83993044fa4df3dc2f8b5c2f7051d61b9689441be023a2c92ea51d3f53f2465c
  https://efa-installer.amazonaws.com/aws-efa-installer-1.50.0.tar.gz: fa6dff8593d866866c13cb4640d9059835cd4efa427971f100ab40c97bef2841
  https://efa-installer.amazonaws.com/aws-efa-installer-1.49.0.tar.gz: cf2e9281a2328a243c76f911a490faed43ca0fecfe4733c25e34b2e92a32c309
  https://efa-installer.amazonaws.com/aws-efa-installer-1.45.0.tar.gz: 25ba26a0877fe3317390dc126aad2f23e27fc461cf0b940004f032cb342fa539
  https://efa-installer.amazonaws.com/aws-efa-installer-1.43.3.tar.gz: 6c470ebce254c7165347b5048895ac2996c88567271642297f4c597738300652
  https://efa-installer.amazonaws.com/aws-efa-installer-1.38.0.tar.gz: 4f436954f35ad53754b4d005fd8d0be63de3b4184de41a695b504bdce0fecb22
  https://efa-installer.amazonaws.com/aws-efa-installer-1.34.0.tar.gz: bd68839e741b0afd3ec2e37d50603803cfa7a279c120f0a736cc57c2ff2d7fdc
releases:
  newest_known: "1.51"
  numbers: 3
  # From its changelog.
  known: [1.38.1, 1.43.3, 1.44.0, 1.45.1, 1.46.0, 1.47.0, 1.48.0, 1.49.0, 1.50.0, 1.51.0]
  # From AWS ParallelCluster's image tests, and the changelog of amzn-drivers.
  fails_on_kernel: {ubuntu2404: 1.44.0}
  # AWS shipped these installers on an earlier kernel of the system. Their modules are known to fail on later ones.
  in_doubt_on_kernel: {amzn2023: 1.31.0, ubuntu2204: 1.44.0, ubuntu2404: 1.48.0}
