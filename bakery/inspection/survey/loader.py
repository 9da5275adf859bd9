"""Asking a site's own loader for a library, which needs no shell, Python or compiler there.

The loader looks for a name in LD_PRELOAD just as it would if the program called dlopen(name, RTLD_NOW). So with NCCL
as the program and the plugin's name in LD_PRELOAD, it takes the files that it would take in a job.
"""

import posixpath
import re
import signal
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from bakery.core import process, versions
from bakery.inspection.survey import trace
from bakery.inspection.survey.model import UNREADABLE, Load, Problem
from bakery.inspection.survey.site import RUN_SECONDS, Answer, Call, CannotRun, File, Site
from bakery.inspection.survey.system import Glibc
from bakery.inspection.survey.trace import Trace

# NVIDIA's container toolkit brings these from the host.
_DRIVER_LIBRARY = re.compile(r"lib(cuda|nvidia-[\w-]+)\.so(\.\d+)*")
_DRIVER_SYMBOL = re.compile(r"(cu|nvml)[A-Z].*")
_SEPARATOR_IN_PRELOAD = re.compile("[ :]")
_MOST_SYMBOLS = 5
_KILLED = (124, 137, 255)


@dataclass(frozen=True)
class Request:
    name: str  # a path, or a name to look for
    program: str | None = None  # the file whose search path counts
    after: str | None = None  # a library that is loaded first


@dataclass(frozen=True)
class Loader:
    site: Site
    glibc: Glibc
    preload: str  # a job's own LD_PRELOAD
    driver_comes_later: bool  # True for a container

    def choices(self, names: Sequence[str]) -> dict[str, str]:
        """The path of the file that each name leads to, for a program without a search path. Raises CannotRun."""
        [answer] = self.site.run([self._call(self.glibc.libc, names, trace.VARIABLES)])
        traced = trace.parse(answer.output, self.glibc.libc)
        if not traced.started:
            words = process.last_line(answer.output) or f"exit code {answer.exit_code}"
            raise CannotRun(f"The loader {self.glibc.loader} does not run: {words.rstrip('.')}.")
        files = self.site.resolve(_paths(traced))
        return {name: path for name in names if (path := _taken(name, traced, files))}

    def load(self, requests: Iterable[Request]) -> dict[Request, Load]:
        """What comes of each request. No code of the libraries runs."""
        distinct = list(dict.fromkeys(requests))
        calls = [self._tracing_call(request) for request in distinct]
        answers = self.site.run(calls)
        traces = [trace.parse(answer.output, call.argv[-1]) for call, answer in zip(calls, answers, strict=True)]
        asked = {path for request in distinct for path in (request.name, request.after) if path and path[0] == "/"}
        files = self.site.resolve(asked.union(*map(_paths, traces)))
        loads = {}
        for request, answer, traced in zip(distinct, answers, traces, strict=True):
            load = _load(request, answer, traced, files)
            if self.driver_comes_later:
                load = _without_the_driver(load)
            loads[request] = replace(load, problems=_causes(load.problems))
        return loads

    def started(self, loads: Sequence[Load]) -> list[Load]:
        """The loads after those that passed have been done for real, which runs the libraries' constructors."""
        program = self._idle_program()
        if program is None:
            return list(loads)
        sets = {tuple(load.libraries.values()) for load in loads if load.ok and not load.from_host}
        possible = [paths for paths in sets if not _SEPARATOR_IN_PRELOAD.search("".join(paths))]
        answers = self.site.run([self._call(program, paths, {"LD_BIND_NOW": "1"}) for paths in possible])
        crashes = {paths: _crash(answer) for paths, answer in zip(possible, answers, strict=True) if answer.exit_code}
        results = []
        for load in loads:
            crash = crashes.get(tuple(load.libraries.values()))
            results.append(replace(load, problems=(crash,)) if crash else load)
        return results

    def _idle_program(self) -> str | None:
        """A program that does nothing."""
        # libc prints its version. Before 2.32 it did not set itself up as a program, so constructors would crash.
        if versions.at_least(self.glibc.version, "2.32"):
            return self.glibc.libc
        return next(iter(self.site.resolve(["/bin/true"])), None)

    def _call(self, program: str, preloaded: Sequence[str], variables: Mapping[str, str]) -> Call:
        preload = ":".join(filter(None, [self.preload, *preloaded]))
        return Call((self.glibc.loader, program), {**variables, "LD_PRELOAD": preload, "LC_ALL": "C"})

    def _tracing_call(self, request: Request) -> Call:
        program = request.program or self.glibc.libc
        preloaded = []
        for name in filter(None, (request.after, request.name)):
            # LD_PRELOAD has no quoting, but a library can be the program.
            if _SEPARATOR_IN_PRELOAD.search(name) and name.startswith("/"):
                program = name
            else:
                preloaded.append(name)
        return self._call(program, preloaded, trace.VARIABLES)


def _paths(traced: Trace) -> set[str]:
    return {path for path in traced.paths if path.startswith("/")}


def _taken(name: str, traced: Trace, files: Mapping[str, File]) -> str | None:
    """The file at which the search for a name ended, even if the loader then refused it."""
    if name in traced.searches:
        candidates = [traced.searches[name].last_tried]
    else:
        # There is no search for what is loaded already, as the program is, and the job's own LD_PRELOAD.
        loaded = [search.last_tried for search in traced.searches.values() if search.mapped]
        candidates = [name, *(path for path in loaded if posixpath.basename(path).startswith(name))]
    return next((files[path].path for path in candidates if path in files), None)


def _refusal(name: str, traced: Trace, files: Mapping[str, File]) -> Problem | None:
    """Why the loader would not have a file that is there under this name."""
    if name in files and any("\N{REPLACEMENT CHARACTER}" in refused for refused in traced.refused):
        return Problem("bad-file", f"{name}: a container cannot be given a path that is not UTF-8", library=name)
    if name not in traced.refused or name not in traced.searches:
        return None
    present = [files[path].path for path in traced.searches[name].tried if path in files]
    if not present:
        return None
    reason = traced.refused[name]
    if reason == "cannot open shared object file":
        reason += f" ({UNREADABLE})"
    return Problem("bad-file", f"{present[-1]}: {reason}", library=present[-1])


def _load(request: Request, answer: Answer, traced: Trace, files: Mapping[str, File]) -> Load:
    found = _taken(request.name, traced, files)
    load = Load(asked=(request.name,), found=found, after=request.after)
    if refusal := _refusal(request.name, traced, files):
        return replace(load, found=refusal.library, problems=(refusal,))
    if answer.exit_code and not traced.problems:
        return replace(load, problems=(_crash(answer),))
    if found is None:
        return load

    libraries = {}
    problems = []
    for name, search in traced.searches.items():
        if name in traced.refused:
            continue
        if search.last_tried in files:
            libraries[name] = files[search.last_tried].path
        elif not search.mapped:
            words = f"{name}: cannot open shared object file: No such file or directory"
            problems.append(Problem("missing-library", words, name, needed_by=search.needed_by))
    if found not in libraries.values():
        libraries[request.name] = found

    def real(path: str | None) -> str | None:
        return files[path].path if path and path in files else path

    problems = [
        replace(problem, library=real(problem.library), needed_by=real(problem.needed_by))
        for problem in (*problems, *traced.problems)
        # What the program itself lacks is no matter of this load.
        if request.program is None or problem.needed_by != request.program
    ]
    return replace(load, libraries=libraries, problems=tuple(problems))


def _without_the_driver(load: Load) -> Load:
    """The load as it will be once the host's driver has been put into the container."""
    missing = [str(problem.name) for problem in load.problems if problem.kind == "missing-library"]
    from_host = tuple(name for name in missing if _DRIVER_LIBRARY.fullmatch(name))
    if not from_host:
        return load
    left = [one for one in load.problems if one.name not in from_host and not _DRIVER_SYMBOL.fullmatch(one.name or "")]
    return replace(load, problems=tuple(left), from_host=from_host)


def _causes(problems: Sequence[Problem]) -> tuple[Problem, ...]:
    """The problems without those that only follow: a missing library or version leaves many symbols undefined."""
    distinct = list(dict.fromkeys(problems))
    causes = [problem for problem in distinct if problem.kind != "undefined-symbol"]
    return tuple(causes or distinct[:_MOST_SYMBOLS])


def _crash(answer: Answer) -> Problem:
    if answer.exit_code in _KILLED:
        fate = f"was killed, or did not end in {RUN_SECONDS} s"
    elif answer.exit_code - 128 in signal.valid_signals():
        fate = f"ended with the signal '{signal.strsignal(answer.exit_code - 128)}'"
    else:
        fate = f"ended with exit code {answer.exit_code}"
    said = process.last_line("\n".join(trace.without_debug_lines(answer.output)))
    return Problem("crash", f"loading it {fate}: {said}" if said else f"loading it {fate}")
