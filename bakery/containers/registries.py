"""Podman's dealings with a registry: the login, TLS, and its failures in plain words."""

import json
import os
import re
from collections.abc import Mapping

from bakery.aws.errors import LOG_IN
from bakery.containers import ecr, podman
from bakery.containers.reference import Reference
from bakery.core import process, progress
from bakery.core.errors import BakeryError
from bakery.core.settings import Settings

_ANSWER_SECONDS = 60
_NO_SUCH_DIGEST = "sha256:" + "0" * 64
# Podman's own words for a registry that it cannot reach, and the error codes of the OCI distribution specification.
_UNREACHABLE = re.compile(r"pinging (container|docker) registry")
_REFUSED = re.compile(r"unauthorized|authentication required|denied:|invalid username/password|403 \(?Forbidden")
_NO_REPOSITORY = re.compile(r"name unknown")
_NO_IMAGE = re.compile(r"manifest unknown")
_IMMUTABLE = re.compile(r"immutable|cannot be overwritten")
_CHECK_ADDRESS = "Check the name, the port and the network."
NEW_TAG = "Push it under a new tag."


class Remote:
    """A repository in a registry, and the way in."""

    def __init__(self, reference: Reference, in_ecr: ecr.Repository | None) -> None:
        self.reference = reference
        self.in_ecr = in_ecr

    @classmethod
    def of(cls, reference: Reference, settings: Settings) -> "Remote":
        """In ECR with the user's AWS credentials, and otherwise with their login of Podman or Docker."""
        remote = cls(reference, ecr.connect(reference, settings))
        if ecr.registry_of(reference) and not remote.in_ecr and not remote._has_login():
            cause = f"{reference.host} needs a login, and there are no AWS credentials to get one with."
            raise BakeryError(cause, f"{LOG_IN}.")
        return remote

    def pull(self) -> str:
        """Pull the image, and give its id."""
        with progress.step(f"Pulling {self.reference}"), podman.scratch() as (_, env):
            done = self._podman("pull", "--quiet", f"docker://{self.reference}", env=env)
            if done.returncode:
                raise self._failure(f"Cannot pull {self.reference}", done.stderr)
        return done.stdout.split()[-1]

    def push(self, image_id: str, tag: str) -> str:
        """Push an image under a tag, and give its digest there."""
        target = self.reference.tagged(tag)
        with progress.step(f"Pushing {target}"), podman.scratch() as (folder, env):
            digest_file = folder / "digest"
            arguments = ("--quiet", f"--digestfile={digest_file}", image_id, f"docker://{target}")
            done = self._podman("push", *arguments, env=env)
            if done.returncode:
                raise self._failure(f"Cannot push {target}", done.stderr)
            return digest_file.read_text().strip()

    def require_access(self) -> None:
        """Refuse a registry that does not answer, or that wants a login which the user lacks.

        Podman does the asking, so that its certificates, proxy and logins are the ones that are tried.
        """
        nothing = f"docker://{self.reference.at(_NO_SUCH_DIGEST)}"
        try:
            said = self._podman("pull", "--quiet", nothing, timeout=_ANSWER_SECONDS).stderr
        except BakeryError as error:
            cause = f"Cannot push to {self.reference}: {self.reference.host} did not answer in {_ANSWER_SECONDS} s."
            raise BakeryError(cause, _CHECK_ADDRESS) from error
        # Some registries also refuse a good login, if the repository is one that the first push will make.
        if _UNREACHABLE.search(said) or (_REFUSED.search(said) and not self._login_works()):
            raise self._failure(f"Cannot push to {self.reference}", said.replace(f"@{_NO_SUCH_DIGEST}", ""))

    def _name(self) -> str:
        return f"{self.reference.host}/{self.reference.repository}"

    def _has_login(self) -> bool:
        return podman.run("login", "--get-login", self._name(), check=False).returncode == 0

    def _login_works(self) -> bool:
        """Given no user, `podman login` tries the stored login and changes nothing."""
        return self._podman("login", self._name()).returncode == 0

    def _podman(
        self, verb: str, *arguments: str, env: Mapping[str, str] | None = None, timeout: float | None = None
    ) -> process.Completed:
        options = ["--tls-verify=false"] if self.reference.is_on_loopback else []
        if not self.in_ecr:
            return podman.run(verb, *options, *arguments, check=False, env=env, timeout=timeout)
        # A new token each time, since a bake can outlast one. It is only in memory, so even SIGKILL leaves no copy.
        with open(os.memfd_create("login"), "w") as logins:
            json.dump({"auths": {self.reference.host: {"auth": self.in_ecr.login()}}}, logins)
            logins.flush()
            argv = podman.command(verb, f"--authfile=/proc/self/fd/{logins.fileno()}", *options, *arguments)
            return process.run(argv, check=False, env=env, timeout=timeout, inherit=[logins.fileno()])

    def _failure(self, attempt: str, said: str) -> BakeryError:
        cause, remedy = self._diagnosis(said)
        return BakeryError(f"{attempt}: {cause}", remedy, process.tail(said, 5))

    def _diagnosis(self, said: str) -> tuple[str, str]:
        """The cause of a failure and its remedy, from what Podman said."""
        host = self.reference.host
        if "HTTP response to HTTPS client" in said:
            remedy = (
                "Give it a certificate, reach it through a tunnel on 127.0.0.1, or see `insecure` in registries.conf."
            )
            return f"{host} speaks plain HTTP, which bakery accepts only on loopback.", remedy
        if "x509:" in said:
            remedy = f"If it is your own authority's, put that in /etc/containers/certs.d/{host}/ca.crt."
            return f"the certificate of {host} is not trusted.", remedy
        if _UNREACHABLE.search(said):
            return f"no registry answers at {host}.", _CHECK_ADDRESS
        if _IMMUTABLE.search(said):
            return "the tag exists, and the repository does not let it move.", NEW_TAG
        if _NO_REPOSITORY.search(said):
            remedy = self.in_ecr.missing().remedy if self.in_ecr else "Check the name, or make the repository."
            return "the registry has no such repository.", remedy
        if _NO_IMAGE.search(said):
            return "the registry has no such image.", "Check the name and the tag."
        if _REFUSED.search(said) and self.in_ecr:
            return "ECR refused the caller.", f"Allow the action that it names. {ecr.GRANT}"
        if _REFUSED.search(said) and self._has_login():
            remedy = f"Log in again with `podman login {host}`, and check the repository's name and your rights to it."
            return f"{host} refused your login.", remedy
        if _REFUSED.search(said):
            remedy = f"Run `podman login {host}` as the user who runs bakery. A `docker login` serves too."
            return f"{host} needs a login, and there is none.", remedy
        return "Podman failed.", "Correct what it names, and run the command again."
