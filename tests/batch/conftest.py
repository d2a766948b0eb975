import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from programs import BUILD, PATIENCE, clean_environment
from reference import Format, read_private_keys

FIXTURES = Path(__file__).parent / "fixtures"


@dataclass
class Pmkrsa:
    """Runs in one folder, and reaches no service unless the test names one."""

    folder: Path
    environment: dict

    def start(self, arguments, **how):
        command = [BUILD / "pmkrsa", *arguments.split()]
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, **how)

    def attempt(self, arguments, text=b"", **how):
        how = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | how
        with self.start(arguments, **how) as process:
            output, errors = process.communicate(text, 10 * PATIENCE)
        return process.returncode, output, errors

    def __call__(self, arguments, text=b""):
        status, output, errors = self.attempt(arguments, text)
        assert (status, errors) == (0, b"")
        return output

    def refusal(self, arguments, text=b"", **how):
        """The error of a command that must fail, print nothing else and change no file."""
        before = self.files()
        status, output, errors = self.attempt(arguments, text, **how)
        assert status in (1, 2)
        assert not output
        assert self.files() == before
        return errors.decode()

    def files(self):
        return {path.name: path.read_bytes() for path in self.folder.iterdir() if path.is_file()}


@pytest.fixture
def pmkrsa(tmp_path):
    """With the fixtures in its folder."""
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)
    nowhere = f"@ossl-gpu-test-{os.getpid()}"
    return Pmkrsa(tmp_path, clean_environment(OSSL_GPU_SOCKET=nowhere, OSSL_GPU_AUTOSTART="no"))


@pytest.fixture(scope="session")
def layout():
    return Format(read_private_keys((FIXTURES / "private.pem").read_text()))
