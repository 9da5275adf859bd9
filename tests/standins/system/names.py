"""The package names that each system's stand-in offers, by the source that shows them.

Amazon publishes its lists in the AL2023 documentation, read in the copy at c2hans/aws-docs:
  AMI     docs/linux/al2023/ug/amzn2-al2023-ami.md (73245d00), what the two systems' AMIs hold
  REPOS   docs/linux/al2023/release-notes/vercmp-*.md (3bfec7d5), what their repositories hold
  GUIDE   docs/linux/al2023/ug/, the user guide
The rest, and all of Ubuntu's, come from those who install them:
  PC      aws/aws-parallelcluster-cookbook, resources/install_packages/install_packages_*.rb
  RUNNER  actions/runner-images, images/ubuntu/Ubuntu2404-Readme.md (01a3f475)
  PUBLIC  scripts for that system, and the output of its package manager, in public repositories
"""

_BOTH_AMIS = (
    "bzip2 ca-certificates dracut file iproute kmod libxml2 nfs-utils openssh-clients psmisc python3 rsync tar unzip xz"
)
_BOTH_REPOSITORIES = "autoconf automake cmake dkms gcc gcc-c++ git hwloc-devel iproute-tc"

BY_SOURCE = {
    "amzn2": {
        "AMI": f"{_BOTH_AMIS} amazon-linux-extras curl gnupg2 make pkgconfig python",
        "REPOS": f"{_BOTH_REPOSITORIES} cmake3",
        "PC": "libtool patch yum-plugin-versionlock",
        "PUBLIC": "docker",
        "unconfirmed": "tmux",
        # REPOS has gcc10, the compiler of AL2's kernel. This kernel's is 14.
        "adapted": "gcc14",
    },
    "amzn2023": {
        "AMI": f"{_BOTH_AMIS} curl-minimal gnupg2-minimal pkgconf-pkg-config",
        "REPOS": f"{_BOTH_REPOSITORIES} docker infiniband-diags libibumad python3-dnf-plugin-versionlock",
        "GUIDE": "curl gnupg2",
        "PC": "libtool",
        "PUBLIC": "gcc14 make patch tmux",
    },
    "ubuntu": {
        "PC": "autoconf automake curl dkms iproute2 libhwloc-dev libtool python3",
        "RUNNER": "file g++ gcc make openssh-client pkg-config rsync tar unzip xz-utils",
        "PUBLIC": "ca-certificates docker.io git nfs-common tmux",
        # Debian has these names, and Ubuntu takes its packages from there.
        "unconfirmed": "build-essential bzip2 cmake gnupg infiniband-diags kmod libibumad3 patch psmisc",
    },
}


def offered(system):
    return " ".join(BY_SOURCE[system].values()).split()


def on_the_ami(system):
    return BY_SOURCE[system]["AMI"].split()
