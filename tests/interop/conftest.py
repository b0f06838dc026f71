import pytest
import toolchains


@pytest.fixture(scope="session")
def tools():
    """Pinned third-party tools, installed on first use. See toolchains.py."""
    return toolchains
