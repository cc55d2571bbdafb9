"""Starts a real llama-server on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx

from unbraid._site.cache import root, run

PREFIX = root() / "llama.cpp"


def program(name="llama-server"):
    """A llama.cpp program from PATH, or else from conda-forge."""
    if found := shutil.which(name) or shutil.which(name, path=PREFIX / "bin"):
        return found
    if not shutil.which("micromamba"):
        raise RuntimeError(
            f"{name} was not found, and these tests need it. Put llama.cpp on PATH, or install "
            "micromamba, with which the tests fetch it from conda-forge."
        )
    run("micromamba", "create", "-qy", "-p", PREFIX, "-c", "conda-forge", "llama.cpp=*=cpu*")
    return str(PREFIX / "bin" / name)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def llama_server(model, *flags, context=2048):
    port = free_port()
    source = "--models-dir" if model.is_dir() else "-m"
    command = [program(), source, model, "-c", context, "-np", 1, "--port", port, *flags]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), start_new_session=True, **quiet) as process:
        try:
            url = f"http://127.0.0.1:{port}"
            for _ in range(600):
                with suppress(httpx.TransportError):
                    if httpx.get(f"{url}/health").is_success:
                        break
                assert process.poll() is None, "llama-server did not start"
                time.sleep(0.1)
            yield url, process
        finally:
            with suppress(ProcessLookupError):  # A router has a process for each model.
                os.killpg(process.pid, signal.SIGKILL)
