"""Run Python on this checkout in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def start(script, folder, **variables):
    command = [sys.executable, "-W", "error", *script]
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": paths} | variables
    return subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True)


def output_of(process):
    with process:
        try:
            output = process.communicate(timeout=600)[0]
        finally:
            process.kill()
    assert process.returncode == 0
    return output.split()
