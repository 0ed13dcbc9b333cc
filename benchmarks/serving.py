"""`serve` under 16 clients, beside `predict` on the same photos. Use an idle machine, which the clients share.

It takes the ONNX files that `distill.py time` left in --work.
"""

import asyncio
import json
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path

import psutil
from common import arguments, publish

from shotgap.report.blocks import Table

CLIENTS = 16
REQUESTS = {"teacher": 800, "student": 20_000}
PREDICT = """
import json, sys, time, shotgap
model, photos = shotgap.load(sys.argv[1]), json.load(sys.stdin)
shotgap.predict(model, photos[:16])
started = time.perf_counter()
rows = shotgap.predict(model, photos).predictions
rate = len(rows) / (time.perf_counter() - started)
print(json.dumps([rate, {row.path: (row.label, row.confidence) for row in rows}]))
"""


async def load(port: int, photos: list[str], server: psutil.Process) -> tuple[float, list, list[float]]:
    """Requests a second; each photo with its answer; and the server's megabytes after each tenth of them."""
    head = f"POST /predict HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nContent-Length: %d\r\n\r\n".encode()
    bodies = {photo: Path(photo).read_bytes() for photo in set(photos)}
    waiting, answers, memory = iter(photos), [], []

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for photo in waiting:
            writer.write(head % len(bodies[photo]) + bodies[photo])
            headers = (await reader.readuntil(b"\r\n\r\n")).lower()
            answers.append((photo, await reader.readexactly(int(headers.partition(b"content-length:")[2].split()[0]))))
            if len(answers) % (len(photos) // 10) == 0:
                memory.append(server.memory_info().rss / 1e6)
        writer.close()

    started = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    return len(photos) / (time.perf_counter() - started), answers, memory


def measure(file: Path, photos: list[str]) -> list[str]:
    predicted = subprocess.check_output([sys.executable, "-c", PREDICT, file], input=json.dumps(photos[:4000]).encode())
    alone, expected = json.loads(predicted)
    words = [sys.executable, "-m", "shotgap", "serve", file, "--port", "0"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as server:
        try:
            port = int(next(line for line in server.stderr if line.startswith("Serving at")).rpartition(":")[2])
            rate, answers, memory = asyncio.run(load(port, photos, psutil.Process(server.pid)))
        finally:
            server.terminate()
    right = sum(
        row["label"] == expected[photo][0] and abs(row["confidence"] - expected[photo][1]) < 1e-4
        for photo, body in answers
        for row in json.loads(body).get("predictions", [])
    )
    megabytes = ", ".join(f"{memory[place]:.0f}" for place in (0, 4, 9))
    return [
        f"{len(photos):,}",
        f"{alone:.0f}",
        f"{rate:.0f}",
        f"{100 * rate / alone:.0f}%",
        str(len(photos) - right),
        megabytes,
    ]


def main() -> None:
    inputs = arguments(__doc__, "sets", "work")
    photos = [str(one) for one in sorted((inputs.sets / "field" / "textures").glob("*/*"))]
    rows = [
        [name, *measure(inputs.work / "time" / f"{name}.onnx", list(islice(cycle(photos), requests)))]
        for name, requests in REQUESTS.items()
    ]
    header = ["ONNX file", "requests", "predict", "serve", "share", "wrong or lost", "MB after a tenth, half, all"]
    publish("serving", Table(f"Photos a second, with {CLIENTS} clients on the same two cores", header, rows))


if __name__ == "__main__":
    main()
