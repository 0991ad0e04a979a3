import json
from pathlib import Path

import pytest

from monai_reshape.cli import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder; return its JSON results, or with `fails` its one message."""
    monkeypatch.chdir(tmp_path)

    def run(line, fails=False):
        before = set(Path().rglob("*"))
        name, *arguments = line.split()
        status = main([name, "--json", "results.json", "--replicates", "50", *arguments])
        printed = capsys.readouterr()
        assert status == int(fails), printed.err
        if fails:
            assert printed.err.count("\n") == 1 and set(Path().rglob("*")) == before
            return printed.err
        return json.loads(Path("results.json").read_text()) | {"printed": printed.out}

    return run
