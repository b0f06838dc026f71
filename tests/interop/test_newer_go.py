"""Go 1.20 changed the format of its table, 1.21 its frames, and 1.26 where the table's addresses count from."""

import go_stacks
from harness import run
from toolchains import toolchain


def test_stacks_and_lines():
    """lld leaves the pointers to the table in relocations, and older versions of Go give it no section."""
    linking = "-ldflags=-linkmode=external -extldflags=-fuse-ld=lld"
    go_stacks.check_lines(go_stacks.build(toolchain("go", (1, 26)), "program", "-buildmode=pie", linking))
    run("objcopy", "--rename-section", ".gopclntab=.other", "stripped")
    go_stacks.check_stacks("./stripped", has_c_names=False)
