"""Getting grype, and running it on an SBOM."""

import json
import os
import shlex
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bakery.bake.ami import tools
from bakery.core import files, process, progress
from bakery.core.errors import BadInput, BakeryError, CannotScan
from bakery.core.files import Json
from bakery.core.printable import without_colours
from bakery.core.settings import Settings
from bakery.recipe.lock.packages import CHANNEL, CondaPackage

VERSION = "0.110.0"
_PINNED = {
    "linux-64": CondaPackage(
        f"{CHANNEL}/linux-64/grype-{VERSION}-h643be8f_0.conda",
        "6901a174c51b9d07c17612e4c6ceea8e58dc56edbe429b895bc8be25d89f3af8",
    )
}
_TIMEOUT_SECONDS = 1800  # with the download of the database


@dataclass(frozen=True)
class Grype:
    """A grype program on this machine, and the folder of its database."""

    path: Path
    database: Path

    def match(self, sbom: Json, *, update: bool) -> Json:
        """grype's report on a CycloneDX document. With `update` it fetches a newer database, unless that is off."""
        done = self._run(["sbom:sbom.json", "--output", "json"], update=update, sbom=sbom)
        if done.returncode:
            self._require_database(done.stderr)
            raise _failure(done)
        try:
            report: Json = json.loads(done.stdout)
            is_usable = "status" in report["descriptor"]["db"]  # which an older grype lacks
        except (ValueError, KeyError, TypeError):
            is_usable = False
        if not is_usable:
            cause = f"{self.path} did not report as grype {VERSION} does, so nothing was scanned."
            raise CannotScan(cause, "Unset BAKERY_GRYPE, or name a newer grype.", _said(done.stderr))
        return report

    def knows_system(self, name: str, version: str) -> bool:
        """Whether the database has this release of a distribution. A scan of any other finds nothing, silently."""
        # A search needs a package, and any will do.
        done = self._run(["db", "search", "--distro", f"{name}:{version}", "--pkg", "bakery"])
        return done.returncode == 0

    def search(self, advisory_ids: list[str]) -> list[Json]:
        """The database's entries with these ids, each with the packages that it affects."""
        wanted = [f"--vuln={advisory_id}" for advisory_id in advisory_ids]
        done = self._run(["db", "search", *wanted, "--limit", "0", "--output", "json"])
        if done.returncode:
            raise _failure(done)
        return list(json.loads(done.stdout))

    def _require_database(self, log: str) -> None:
        """Raise if the database is missing, stale or damaged."""
        done = self._run(["db", "status", "--output", "json"])
        if not done.stdout:  # it did not get as far as the database
            return
        status = json.loads(done.stdout)
        if status["valid"]:
            return
        if not Path(status["path"]).exists():
            cause = f"There is no vulnerability database in {self.database}."
        elif "max allowed age" in status["error"]:
            cause = f"The vulnerability database is stale: {status['error']}."
        else:
            cause = f"The vulnerability database in {self.database} cannot be used: {status['error']}."
        importing = f"GRYPE_DB_CACHE_DIR={shlex.quote(str(self.database))} {shlex.quote(str(self.path))} db import FILE"
        remedy = (
            "grype downloads one, if it can reach its feed and GRYPE_DB_AUTO_UPDATE is not false. "
            f"On a machine that is offline, run `{importing}`. See `bakery docs scanning`."
        )
        warnings = [line for line in _said(log).splitlines() if "failed to load vulnerability db" not in line]
        raise CannotScan(f"{cause} So nothing was scanned.", remedy, "\n".join(warnings))

    def _run(self, arguments: list[str], update: bool = False, sbom: Json | None = None) -> process.Completed:
        # An empty configuration keeps grype from the user's, whose `ignore` would hide findings without a waiver.
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "config.yaml").write_text("{}")
            Path(scratch, "sbom.json").write_text(json.dumps(sbom))
            argv: process.Argv = [self.path, *arguments, "--config", "config.yaml"]
            variables = self._variables(update)
            try:
                return process.run(argv, check=False, cwd=Path(scratch), env=variables, timeout=_TIMEOUT_SECONDS)
            except BakeryError as error:  # it took too long, which says nothing about the image
                raise CannotScan(f"{error.message} So nothing was scanned.", error.remedy) from error

    def _variables(self, update: bool) -> dict[str, str]:
        """Of grype's own variables only the database's are passed on, since the others change what it reports."""
        variables = {
            name: value
            for name, value in os.environ.items()
            if name.startswith("GRYPE_DB_") or not name.startswith("GRYPE_")
        }
        variables["GRYPE_CHECK_FOR_APP_UPDATE"] = "false"
        variables["GRYPE_DB_CACHE_DIR"] = str(self.database)
        variables["GRYPE_DB_VALIDATE_AGE"] = "true"
        if certificate := variables.get("GRYPE_DB_CA_CERT"):
            variables["GRYPE_DB_CA_CERT"] = os.path.abspath(certificate)
        if not update:
            variables["GRYPE_DB_AUTO_UPDATE"] = "false"
        return variables


def _failure(done: process.Completed) -> CannotScan:
    return CannotScan(f"grype exited {done.returncode}, so nothing was scanned.", details=_said(done.stderr))


def _said(log: str) -> str:
    return process.tail(without_colours(log))


def database_folder(settings: Settings) -> Path:
    if chosen := os.environ.get("GRYPE_DB_CACHE_DIR"):
        return Path(os.path.expanduser(chosen)).absolute()
    return settings.cache / "grype" / "db"


def has_database(settings: Settings) -> bool:
    """Whether this machine has a database, of any age."""
    return any(database_folder(settings).glob("*/vulnerability.db"))


def find(settings: Settings) -> Grype:
    """The grype that the settings name, or else our own, which is installed at first use."""
    if not settings.grype:
        return Grype(install(settings.cache), database_folder(settings))
    path = shutil.which(settings.grype)
    if path is None:
        raise BadInput(f"There is no program {settings.grype}.", "Correct or unset BAKERY_GRYPE.")
    return Grype(Path(path).absolute(), database_folder(settings))


def install(cache: Path) -> Path:
    """The path of our own grype, once it is there."""
    home = cache / "grype"
    home.mkdir(parents=True, exist_ok=True)
    program = home / VERSION / "bin" / "grype"
    with files.locked(home / "install.lock"):
        if program.exists():
            return program
        try:
            # Where no hash is pinned, the one in the channel's index is used.
            package = _PINNED.get(tools.host_subdir()) or tools.find(f"grype={VERSION}", cache)
            with progress.step(f"Install grype {VERSION}"):
                tools.unpack(package, home / VERSION)
        except BakeryError as error:
            cause = f"grype cannot be installed, so nothing was scanned. {error.message}"
            raise CannotScan(cause, "Check the network, or set BAKERY_GRYPE to your own.", error.details) from error
    return program
