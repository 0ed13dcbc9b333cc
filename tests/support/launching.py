"""Two CPU ranks under torchrun, on loopback."""

import os
import socket
import subprocess
import sys


def torchrun(*words):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    loopback = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    return subprocess.run(
        [*launcher, *map(str, words)],
        capture_output=True,
        text=True,
        env=os.environ | loopback,
        timeout=400,
        check=False,
    )
