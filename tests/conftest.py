import pytest

from bayesbar.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty directory, checks its exit status, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run_command(line, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    return run_command
