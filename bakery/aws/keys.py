"""SSH keys. They are made here, so that the private half never leaves this machine through AWS."""

from dataclasses import dataclass, field
from pathlib import Path

from bakery import aws
from bakery.aws import tags
from bakery.core import files


@dataclass(frozen=True)
class Key:
    """Both halves of a key, in OpenSSH's formats."""

    public: str
    private: str = field(repr=False)


def generate() -> Key:
    """A new Ed25519 key."""
    import asyncssh

    key = asyncssh.generate_private_key("ssh-ed25519")
    return Key(public=key.export_public_key().decode().strip(), private=key.export_private_key().decode())


def create_pair(cloud: aws.Cloud, name: str, private_file: Path, marks: dict[str, str]) -> None:
    """Make a key, write its private half to the file, and give EC2 its public half as the key pair `name`."""
    key = generate()
    files.write_atomic(private_file, key.private, 0o600)
    with aws.tolerating("InvalidKeyPair.Duplicate"):  # our own, if the first reply was lost
        cloud.ec2.import_key_pair(
            KeyName=name,
            PublicKeyMaterial=key.public.encode(),
            TagSpecifications=tags.specifications(marks, "key-pair"),
        )
