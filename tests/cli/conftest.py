from types import SimpleNamespace

import pytest

from metricprop._cli import main


@pytest.fixture
def run(capfd):
    """Run a command line, check its exit status, and return what it wrote."""

    def run(line, *more, status=0):
        with pytest.raises(SystemExit) as stop:
            main([*line.split(), *more])
        out, err = capfd.readouterr()
        assert stop.value.code == status, err
        return SimpleNamespace(out=out, err=err)

    return run
