"""The version rules of `bakery check`, on the versions that were found."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache

from bakery.catalog import loader, releases
from bakery.catalog.systems import MACHINE
from bakery.core.versions import numbers
from bakery.inspection.case import NO_HOST, Case, Job, in_use
from bakery.inspection.checks import driver
from bakery.inspection.remarks import Remark, passed, untested
from bakery.inspection.survey.model import INSTALLERS_RECORD
from bakery.recipe import rules
from bakery.recipe.rules import gin
from bakery.recipe.rules.rule import Problem, Rule
from bakery.recipe.rules.versions import Versions

_INSTALLERS_FOLDER = "/opt/amazon/efa/"

# What a rule may lack, by the field of `Versions`.
_OF_THE_HOST = {
    "driver": "NVIDIA's driver",
    "driver_flavour": "NVIDIA's driver",
    "efa_module": "the efa module",
    "kernel": "the kernel",
    "gpus": "the GPU",
    "types": "the instance type",
}
_OF_THE_SOFTWARE = {
    "cuda": "CUDA",
    "nccl": "NCCL",
    "plugin": "plugin",
    "libfabric": "libfabric",
    "gdrcopy": "libgdrapi",
    "installer": "EFA installer",
}


@dataclass(frozen=True)
class _Combination:
    """Software that is loaded together."""

    versions: Versions
    files: Mapping[str, str | None]  # the version of each
    head: str | None  # the CUDA or the NCCL that it is formed around
    in_use: bool
    compiles: bool = False


@cache
def _version_rules() -> list[Rule]:
    """All but those of GPU-initiated networking, which never fail an inspection."""
    definitions = [loader.load(folder).definition for folder in loader.shipped_folders().values()]
    return [rule for rule in rules.with_those_of(definitions) if rule.of_versions and rule not in gin.RULES]


def remarks(case: Case) -> Iterator[Remark]:
    combinations = list(_combinations(case))
    for rule in _version_rules():
        for combination in combinations:
            yield from _broken(case, rule, combination)
        yield _extent(case, rule, [each.versions for each in combinations if each.in_use])


def common_versions(case: Case) -> Versions:
    """What is the same for every job: the host, the system and GDRCopy."""
    survey = case.survey
    gdrapis = in_use(survey.gdrapis)
    return replace(
        case.machine.versions if case.machine else Versions(),
        system=survey.system.name or "this system",
        arch={name: arch for arch, name in MACHINE.items()}.get(survey.system.architecture or ""),
        glibc=survey.system.glibc,
        gdrcopy=gdrapis[0].version if gdrapis else None,
        installer_made_the_module=False,  # the module tells its own version
        variables=survey.variables,
    )


def versions_of(case: Case, job: Job) -> Versions:
    """All that one job runs on."""
    return replace(
        common_versions(case),
        cuda=job.nccl.cuda if job.nccl else None,
        nccl=job.nccl.version if job.nccl else None,
        plugin=job.plugin.version if job.plugin else None,
        libfabric=job.libfabric.version if job.libfabric else None,
        installer=_installer(case, job),
    )


def _installer(case: Case, job: Job) -> str | None:
    """The installer that the job's libfabric is from. An image may have the library without the installer's record."""
    survey = case.survey
    of_the_installer = [copy for copy in survey.libfabrics if copy.path.startswith(_INSTALLERS_FOLDER)]
    if job.libfabric and of_the_installer and job.libfabric not in of_the_installer:
        return None
    if survey.efa_installer:
        return survey.efa_installer
    version = job.libfabric.version if job.libfabric else None
    with_it = [name for name, brought in releases.LIBFABRIC_OF_INSTALLER.items() if brought == version]
    return max(with_it, key=numbers) if with_it and "amzn" in str(version) else None


def _combinations(case: Case) -> Iterator[_Combination]:
    survey = case.survey
    common_files = {copy.path: copy.version for copy in in_use(survey.gdrapis)[:1]}
    for cuda in case.cudas:
        versions = replace(common_versions(case), cuda=cuda.version)
        yield _Combination(versions, common_files | {cuda.path: cuda.version}, cuda.path, cuda.in_use, cuda.compiles)
    for job in case.jobs:
        files = common_files | {copy.path: copy.version for copy in (job.nccl, job.plugin, job.libfabric) if copy}
        files[INSTALLERS_RECORD] = survey.efa_installer
        versions = versions_of(case, job)
        yield _Combination(versions, files, job.nccl.path if job.nccl else None, job.in_use)
        if job.nccl and job.nccl.cuda:
            yield _Combination(versions, {job.nccl.path: job.nccl.cuda}, job.nccl.path, job.in_use)


def _broken(case: Case, rule: Rule, combination: _Combination) -> Iterator[Remark]:
    for problem in rule.of_versions(combination.versions) if rule.of_versions else ():
        if problem.only_to_compile and not combination.compiles:
            continue
        remark = _as_remark(rule, problem, combination)
        compat = driver.compat_for(case, combination.versions.cuda) if rule.name == driver.RULE else None
        if compat:
            remark = replace(remark, files=(*remark.files, compat.path)).softened(
                f"It runs only through cuda-compat {compat.version}, which NVIDIA supports on some branches alone."
            )
        if combination.in_use:
            yield remark
        elif remark.kind == "finding" and combination.head in remark.files:
            yield remark.softened("Jobs do not load that copy unless they ask for it.")


def _as_remark(rule: Rule, problem: Problem, combination: _Combination) -> Remark:
    concerned = [path for path, version in combination.files.items() if version and f" {version}" in problem.message]
    return Remark(
        "warning" if problem.warning or problem.only_to_compile else "finding",
        rule.name,
        problem.message,
        problem.fix_without_recipe or problem.fix,
        tuple(concerned),
        problem.source or rule.source,
    )


def _extent(case: Case, rule: Rule, combinations: list[Versions]) -> Remark:
    """Passed if the rule had its versions to compare. A finding outweighs that."""
    lacks = [[name for name in rule.compares if not getattr(versions, name)] for versions in combinations]
    lacking = min(lacks, key=len)
    if not lacking:
        return passed(rule.name, rule.description.partition(". ")[0].removesuffix(".") + ".")
    software = [name for name in lacking if name not in _OF_THE_HOST]
    return untested(rule.name, _why_unknown(case, (software or lacking)[0]))


def _why_unknown(case: Case, field: str) -> str:
    survey = case.survey
    if field in _OF_THE_HOST:
        if case.machine is None:
            return NO_HOST
        return case.machine.doubt or f"Too little is known of {_OF_THE_HOST[field]}."
    present = {
        "cuda": (*survey.toolkits, *survey.cuda_runtimes),
        "nccl": survey.nccls,
        "plugin": case.ofi_plugins,
        "libfabric": survey.libfabrics,
        "gdrcopy": survey.gdrapis,
        "installer": (),
    }
    name = _OF_THE_SOFTWARE.get(field, field)
    if field in present and not present[field]:
        return f"There is no {name}."
    return f"The version of {'the plugin' if field == 'plugin' else name} is not known."
