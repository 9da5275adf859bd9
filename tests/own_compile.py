"""A user's component that compiles a C program with `bakery_compile`: the example of docs/compile-cache.md."""

import io
import tarfile

from tests.own_component import write_hello

TASKS = """
- name: Compile hello
  bakery_compile:
    script: build.sh
    source: "{{ hello_archive }}"
    packages: [zlib1g-dev/zlib-devel]
    installs: [/opt/hello]
  environment:
    greeting: "{{ hello_greeting }}"
"""
SCRIPT = r"""#!/bin/sh
set -eu
mkdir -p "$DESTDIR/opt/hello/bin" "$DESTDIR/opt/hello/spool"
cc -O2 -DGREETING="\"$greeting\"" -o "$DESTDIR/opt/hello/bin/hello" hello.c -lz
cd "$DESTDIR/opt/hello"
ln -s hello bin/hi
ln bin/hello bin/greet
chown daemon: spool
chmod 2770 spool
# Each compile makes another.
cat /proc/sys/kernel/random/uuid >stamp
"""
PROGRAM = b"""#include <stdio.h>
#include <zlib.h>
int main(void) { printf("%s, zlib %s\\n", GREETING, zlibVersion()); return 0; }
"""
CHECKS = r"""
checks:
  - name: hello greets
    run: |
      [[ $(/opt/hello/bin/hi) == "$hello_greeting, zlib "* ]]
      record stamp "$(cat /opt/hello/stamp)"
      record files "$(sudo find /opt/hello -printf '%P %M %u:%g %n %l\n' | sort | tr '\n' ,)"
"""
COMPONENT = 'hello: {version: "1.0", url: "file:./hello-1.0.tar.gz"}'


def write_compiled_hello(project, tasks=TASKS):
    write_hello(project, tasks=tasks)
    project.write("components/hello/files/build.sh", SCRIPT)
    project.write("components/hello/checks/main.yml", CHECKS)
    member = tarfile.TarInfo("hello-1.0/hello.c")
    member.size = len(PROGRAM)
    (project.dir / "recipes").mkdir(exist_ok=True)
    with tarfile.open(project.dir / "recipes/hello-1.0.tar.gz", "w:gz") as archive:
        archive.addfile(member, io.BytesIO(PROGRAM))
