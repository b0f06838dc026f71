"""A Go program has names, lines and whole stacks, stripped or not. tests/interop does the same for a newer Go."""

import go_stacks
from harness import installed


def test_stacks_cross_the_system_stack_and_cgo_and_lines_outlive_stripping():
    program = go_stacks.build(installed("/usr/lib/go-*/bin/go"), "program")
    go_stacks.check_stacks(program)
    go_stacks.check_lines(program)
