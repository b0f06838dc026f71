"""Debian's Halide 14, whose profiler has the global layout."""

from pathlib import Path

import pytest
from halide_checks import Halide, HalideChecks
from harness import PYTHON


class TestHalide14(HalideChecks):
    @pytest.fixture(scope="class")
    def halide(self):
        return Halide(Path(PYTHON), Path("/usr/include/halide14"), has_instances=False)
