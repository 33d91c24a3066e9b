"""Starts real model servers on loopback, each on a free port and with one thread."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest


def llama_server_path():
    """With the variable set, a wrong path fails the tests, so that CI cannot skip them."""
    path = os.environ.get("UCPOF_LLAMA_SERVER", shutil.which("llama-server"))
    if path is None:
        pytest.skip("llama-server is not installed; .ci/llama-cpp installs it")
    if not shutil.which(path):
        pytest.fail(f"UCPOF_LLAMA_SERVER is {path!r}, which is not a program")
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(command, port, ready_path, environment=None):
    url, environment = f"http://127.0.0.1:{port}", os.environ | {"OMP_NUM_THREADS": "1"} | (environment or {})
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=environment) as process,
    ):
        try:
            _wait_until_ready(url + ready_path, process, log)
            yield url
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(20)
            process.kill()


def _wait_until_ready(url, process, log):
    give_up = time.monotonic() + 600
    with httpx.Client(trust_env=False) as client:
        while process.poll() is None and time.monotonic() < give_up:
            with suppress(httpx.TransportError):
                if client.get(url).is_success:
                    return
            time.sleep(0.1)
    log.seek(0)
    raise RuntimeError(f"{process.args[0]} did not start:\n{log.read().decode(errors='replace')[-6000:]}")


def llama_server(program, model, *flags, port=None):
    """A folder for `model` starts it in router mode."""
    port, source = port or free_port(), "--models-dir" if Path(model).is_dir() else "--model"
    where = ["--host", "127.0.0.1", "--port", port, "--offline", "--threads", 1]
    return running([program, source, model, *where, *flags], port, "/health")


def vllm_server(program, folder):
    """A CPU build, with default flags for all that concerns log-probabilities."""
    port = free_port()
    flags = ["--host", "127.0.0.1", "--port", port, "--dtype", "float32", "--enforce-eager"]
    environment = {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": "127.0.0.1", "HF_HUB_OFFLINE": "1"}
    environment |= {"VLLM_CPU_KVCACHE_SPACE": "1", "VLLM_CPU_OMP_THREADS_BIND": "nobind"}
    return running([program, "serve", folder, *flags], port, "/health", environment)


@contextmanager
def ollama_server(program, model, name):
    port = free_port()
    with tempfile.TemporaryDirectory() as home:
        environment = {"HOME": home, "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
        with running([program, "serve"], port, "/api/version", environment) as url:
            subprocess.run(
                [program, "create", name, "--file", _modelfile(model)],
                env=os.environ | environment,
                check=True,
                capture_output=True,
            )
            yield url


def _modelfile(model):
    template = "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}"
    path = model.with_suffix(".modelfile")
    path.write_text(
        f'FROM {model}\nPARAMETER num_thread 1\nTEMPLATE """<s>{template}<|im_start|>assistant\n"""\n'
    )
    return path
