"""The CUDA and NCCL that an env brings, from its specs and from its pins."""

import json

import pytest

from bakery.recipe import env_libraries, rule_check
from bakery.recipe.load import load
from bakery.recipe.lock import lockfile, solve
from bakery.recipe.lock.lockfile import EnvironmentPin, Pins

WHEELS = "https://wheels.example/whl"


def write(project, env, system="amzn2023", driver="570.195.03", targets=("p5.48xlarge",), **more):
    components = {"conda": {"envs": {"e": env}}, "nvidia_driver": {"version": driver}}
    recipe = {"os": system, "targets": targets, "components": components, **more}
    project.recipe("r", json.dumps(recipe))
    return load("r")


def lock(recipe, pip=(), conda=()):
    """`conda` is file names without their ending."""
    request = solve.request(recipe, "envs/e", recipe.environments()["envs/e"])
    lines = [f"conda-forge/linux-64/{name}.conda sha256:{'0' * 64}" for name in conda]
    pins = Pins(environments={"envs/e": EnvironmentPin(request=request, conda=lines, pip=pip)})
    lockfile.write(lockfile.FILE, {recipe.name: pins})
    return {recipe.name: pins}


def found(recipe):
    return {(f.rule, f.severity) for f in rule_check.findings(recipe) if f.rule.startswith("env-")}


@pytest.mark.parametrize(
    ("env", "cuda", "nccl", "certain"),
    [
        ({"pip": ["torch==2.4.1"]}, "12.1", "2.20.5", True),
        ({"pip": ["Torch[opt-einsum] == 2.11.*"]}, "13.0", "2.28.9", True),
        ({"pip": ["torch==2.9.0+cu130"]}, "13.0", None, True),
        ({"pip": ["torch==2.7.1+cu118 --hash=sha256:00"]}, "11.8", None, True),
        ({"pip": ["torch==2.11.0+cpu"]}, None, None, True),
        ({"pip": [f"torch @ {WHEELS}/torch-2.9.0%2Bcu130-cp312-cp312-linux_x86_64.whl"]}, "13.0", None, True),
        ({"pip": [f"--index-url {WHEELS}/cu128", "torch"]}, "12.8", None, True),
        ({"pip": [f"--extra-index-url={WHEELS}/cu130/", "torch==2.9.0"]}, "13.0", None, True),
        ({"pip": [f"--extra-index-url {WHEELS}/cu128", "torch"]}, "12.8", None, False),
        ({"pip": ["torch<2.11"]}, "12.8", "2.27.5", False),
        ({"pip": ["torch>=2.4.1,<2.5"]}, "12.1", "2.20.5", False),
        ({"pip": ["torch==2.99.0"]}, "13.2", "2.32.3", False),
        ({"pip": ["torch==2.11.0; sys_platform == 'darwin'"]}, None, None, True),
        ({"pip": ["torchmetrics==1.8.2", "git+https://example.com/torch"]}, None, None, True),
        ({"pip": ["nvidia-nccl-cu12==2.21.5", "nvidia_cuda_runtime_cu12==12.4.127"]}, "12.4.127", "2.21.5", True),
        ({"conda": ["pytorch=*=cuda129*"]}, "12.9", None, True),
        ({"conda": ["pytorch-gpu", "cuda-version=13.0", "nccl=2.28.9.1"]}, "13.0", "2.28.9", True),
        ({"conda": ["pytorch::pytorch=2.1", "pytorch-cuda=12.1"]}, "12.1", None, True),
        ({"conda": ["pytorch-lightning", "cuda-version>=12.0"]}, None, None, True),
    ],
)
def test_specs_tell_the_cuda_and_nccl(project, env, cuda, nccl, certain):
    [libraries] = env_libraries.of(write(project, env), {})
    assert libraries.cuda == cuda
    assert libraries.nccl == nccl
    assert libraries.certain == certain


@pytest.mark.parametrize(
    ("pins", "cuda", "nccl", "cpu_only"),
    [
        (
            {"pip": ["torch==2.11.0", "nvidia-cuda-runtime==13.0.96", "nvidia-nccl-cu13==2.28.9"]},
            "13.0.96",
            "2.28.9",
            False,
        ),
        ({"pip": ["torch==2.6.0", "nvidia-cuda-runtime-cu12==12.4.127"]}, "12.4.127", None, False),
        ({"pip": ["cuda-toolkit==13.0.2"]}, "13.0.2", None, False),
        ({"pip": ["torch==2.9.0+cu130 --hash=sha256:00"]}, "13.0", None, False),
        ({"pip": ["torch==2.9.0+cpu"]}, None, None, True),
        ({"pip": ["torch==2.10.0"]}, None, None, True),
        ({"conda": ["pytorch-2.8.0-cuda129_mkl_py312_0", "nccl-2.27.7.1-h0_0"]}, "12.9", "2.27.7", False),
        ({"conda": ["pytorch-2.1.2-py3.11_cuda12.1_cudnn8.9.2_0"]}, "12.1", None, False),
        ({"conda": ["pytorch-2.8.0-cpu_mkl_py312_0"]}, None, None, True),
        ({"conda": ["cuda-version-13.0-h0_0", "cuda-cudart-13.0.96-h0_0"]}, "13.0", None, False),
        ({"conda": ["cuda-version-13.0-h0_0"]}, None, None, False),
    ],
)
def test_pins_tell_the_cuda_and_nccl(project, pins, cuda, nccl, cpu_only):
    recipe = write(project, {"pip": ["anything"]})
    [libraries] = env_libraries.of(recipe, lock(recipe, **pins))
    assert libraries.cuda == cuda
    assert libraries.nccl == nccl
    assert libraries.cpu_only == cpu_only


@pytest.mark.parametrize(
    ("torch", "more", "expected"),
    [
        ("torch==2.9.0+cu130", {"driver": "575.57.08"}, {("env-cuda", "error")}),
        ("torch==2.9.0+cu130", {"driver": "580.167.08"}, set()),
        ("torch", {}, {("env-cuda", "warning")}),
        ("torch", {"system": "amzn2"}, set()),  # its glibc takes 2.6 at most
        ("torch<2.11", {}, set()),
        ("torch==2.11.0", {"driver": "580.167.08", "targets": ["p3dn.24xlarge"]}, {("env-cuda", "error")}),
        ("torch==2.6.0", {"targets": ["p6-b200.48xlarge"]}, {("env-cuda", "error"), ("env-nccl", "error")}),
        ("torch==2.8.0", {"targets": ["p6-b300.48xlarge"]}, set()),  # which runs the B200's code
        ("torch==2.9.0+cpu", {}, {("env-cuda", "warning")}),
        ("torch==2.11.0", {"waive": ["env-cuda"]}, {("env-cuda", "waived")}),
    ],
)
def test_pytorch_must_suit_the_driver_and_the_targets(project, torch, more, expected):
    assert found(write(project, {"pip": [torch]}, **more)) == expected


@pytest.mark.parametrize(
    ("cuda", "expected"), [({}, set()), ({"cuda": {"version": "12.6"}}, {("env-cuda", "warning")})]
)
def test_a_cpu_build_is_reported_without_targets_if_the_image_has_cuda(project, cuda, expected):
    components = {"conda": {"envs": {"e": {"conda": ["pytorch=2.4"]}}}, **cuda}
    project.recipe("r", json.dumps({"os": "ubuntu2204", "components": components}))
    recipe = load("r")
    lock(recipe, conda=["pytorch-2.4.1-cpu_mkl_py310_0"])
    assert found(recipe) == expected


def test_a_requirements_file_counts_as_specs(project):
    project.write("recipes/needs.txt", f"-i {WHEELS}/cu130  # for Blackwell\ntorch\n")
    assert found(write(project, {"requirements": "needs.txt"})) == {("env-cuda", "error")}


def test_pins_count_only_while_the_recipe_asks_for_the_same(project):
    recipe = write(project, {"pip": ["vllm"]})
    lock(recipe, pip=["torch==2.11.0", "nvidia-cuda-runtime==13.0.96"])
    assert found(recipe) == {("env-cuda", "error")}
    assert found(write(project, {"pip": ["vllm", "torch==2.10.0"]})) == set()


def test_an_nccl_newer_than_the_plugin_was_tested_with_is_reported_once_it_is_certain(project):
    recipe = "base: {{recipe: efa-amzn2023}}\ncomponents: {{conda: {{envs: {{e: {{pip: ['{}']}}}}}}}}"
    project.recipe("open", recipe.format("torch"))
    project.recipe("exact", recipe.format("torch==2.16.0"))
    assert found(load("open")) == set()
    assert found(load("exact")) == {("env-nccl", "warning")}


def test_an_envs_nccl_without_a_plugin_is_said_to_use_tcp(project):
    project.recipe("r", "base: {recipe: efa-debian13-base}\ncomponents: {conda: {envs: {e: {pip: [torch==2.11.0]}}}}")
    [finding] = rule_check.findings(load("r"))
    assert "NCCL 2.28.9 of env e would use TCP" in finding.message
