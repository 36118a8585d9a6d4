"""The virtual environment in which the other libraries run."""

import subprocess
import venv
from pathlib import Path

BENCHMARK = Path(__file__).resolve().parent.parent
PROGRAMS = BENCHMARK / "peers"
PEERS = BENCHMARK.parent / ".venv-peers"


def peers_python(folder: Path) -> Path:
    """Its interpreter. It is made and filled on first use."""
    python = folder.absolute() / "bin" / "python"
    if not python.exists():
        venv.create(folder, with_pip=True)
    requirements = PROGRAMS / "requirements.txt"
    subprocess.run([python, "-m", "pip", "install", "-qr", requirements], check=True)
    return python
