"""Halide 21 from PyPI, whose profiler has an instance for each call."""

import pytest
from halide_checks import Halide, HalideChecks


class TestHalide21(HalideChecks):
    @pytest.fixture(scope="class")
    def halide(self, tools):
        folder = tools.virtualenv("halide", "halide==21.0.0", "numpy==2.4.6", "imageio==2.39.0", "pillow==13.0.0")
        include = next(folder.glob("lib/*/site-packages/halide/include"))
        return Halide(folder / "bin/python", include, has_instances=True)
