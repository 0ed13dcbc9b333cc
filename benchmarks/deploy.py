"""Deploying a model: its speed, which needs an idle machine; int8's cost; the `unfamiliar` score; and updates."""

import argparse
import logging
from pathlib import Path

import deploy_accuracy
import deploy_speed
from common import publish

PARTS = {
    "speed": deploy_speed.speed,
    "int8": deploy_accuracy.int8,
    "choice": deploy_accuracy.choice,
    "update": deploy_accuracy.update,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--field", type=Path, required=True, help="a folder of data sets, as for field.py")
    parser.add_argument("--work", type=Path, required=True, help="a folder for models")
    parser.add_argument("--grocery", type=Path, help="for `choice`: the Grocery Store Dataset's training part")
    parser.add_argument("--cifar", type=Path, help="for `choice`: CIFAR-FS, with its class lists")
    parser.add_argument("--omniglot", type=Path, help="for `choice`: Omniglot")
    parser.add_argument("parts", nargs="+", choices=PARTS)
    inputs = parser.parse_args()
    logging.getLogger("shotgap").setLevel(logging.ERROR)
    inputs.work.mkdir(parents=True, exist_ok=True)
    for name in inputs.parts:
        publish(f"deploy-{name}", PARTS[name](inputs))
