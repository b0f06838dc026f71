"""Halide 21 from PyPI, whose profiler has an instance for each call."""

import pinned
import pytest
from halide_checks import Halide, HalideChecks


class TestHalide21(HalideChecks):
    @pytest.fixture(scope="class")
    def halide(self):
        folder = pinned.halide()
        include = next(folder.glob("lib/*/site-packages/halide/include"))
        return Halide(folder / "bin/python", include, has_instances=True)
