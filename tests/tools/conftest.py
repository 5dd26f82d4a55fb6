import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
KILNC = Path(os.environ.get("KILN_BUILD_DIR", ROOT / "build")) / "bin" / "kilnc"


@pytest.fixture
def kilnc(tmp_path, monkeypatch):
    """Runs kilnc in an empty folder, which is the current one, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        done = subprocess.run([KILNC, *words], timeout=300, **options)
        assert done.returncode == status, done.stderr
        return done

    return run
