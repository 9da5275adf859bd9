"""A user's folder with a component, a GPU, an instance type and a `before` role: the example of docs/components.md."""

import io
import tarfile

CATALOG = """
gpus: {X100: {capability: 130, drivers: [open], min_driver: "610", min_cuda: "13.0"}}
instance_types: {p9.48xlarge: {gpu: X100, gpus: 8, efas: 16}}
"""
COMPONENT = """
description: A program that greets.
download: https://example.com/hello-{version}.tar.gz
"""
ARGUMENT_SPECS = """
argument_specs:
  main:
    options:
      hello_version: {type: str, required: true, description: Its release.}
      hello_greeting: {type: str, default: Hello, description: What it says.}
"""
TASKS = """
- name: Unpack hello
  ansible.builtin.unarchive: {src: "{{ hello_archive }}", dest: /opt, remote_src: true, creates: /opt/hello}

- name: Configure it
  ansible.builtin.copy:
    dest: /opt/hello/greeting
    content: "{{ hello_greeting }}, {{ bakery_gpu_architectures | join(' ') }}"
    mode: "0644"
"""


def write_hello(project, name="hello", component=COMPONENT, specs=ARGUMENT_SPECS, tasks=TASKS):
    """Any file can be replaced, and None leaves it out."""
    texts = {"meta/component.yml": component, "meta/argument_specs.yml": specs, "tasks/main.yml": tasks}
    for path, text in texts.items():
        if text is not None:
            project.write(f"components/{name}/{path}", text.replace("hello_", f"{name.replace('-', '_')}_"))
    return project.dir / "components" / name


def write_archive(path, version):
    """hello's release: a program that prints its version and its greeting."""
    program = f'#!/bin/sh\necho "{version}: $(cat /opt/hello/greeting)"\n'.encode()
    member = tarfile.TarInfo("hello/hello")
    member.size = len(program)
    member.mode = 0o755
    with tarfile.open(path, "w:gz") as archive:
        archive.addfile(member, io.BytesIO(program))
    return path
