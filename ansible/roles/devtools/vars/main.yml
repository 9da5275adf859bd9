---
devtools_everywhere: [bzip2, file, git, make, patch, psmisc, rsync, tar, tmux, unzip]
devtools_by_packager:
  apt: [build-essential, ca-certificates, curl, iproute2, nfs-common, openssh-client, pkg-config, xz-utils]
  dnf: [gcc, gcc-c++, iproute-tc, nfs-utils, openssh-clients, pkgconf-pkg-config, xz]
  yum: [gcc, gcc-c++, iproute, iproute-tc, nfs-utils, openssh-clients, pkgconfig, xz]
