"""serve. Like `predict`, it needs no torch for an ONNX file."""

import io
import os
import re
import sys
import time
from contextlib import suppress

from PIL import Image

from shotgap._utils.http import LOOPBACK, address_of, is_loopback, listen, running
from shotgap._utils.messages import collected_warnings, option, require
from shotgap._utils.options.general import GeneralOptions
from shotgap._utils.storage.signals import unwinding_when_terminated
from shotgap.api.arguments import Device, ModelChoice, as_predictor, documents_shared_options
from shotgap.inference.prediction import DecisionRules
from shotgap.report.serve import Serving
from shotgap.serving.batcher import Batcher, Upload
from shotgap.serving.guard import Guard
from shotgap.serving.routes import application

_TOKEN_VARIABLE = "SHOTGAP_TOKEN"


@documents_shared_options
def serve(
    model: ModelChoice,
    *,
    host: str = LOOPBACK,
    port: int = 8000,
    token: str | None = None,
    max_megabytes: float = 32.0,
    top: int = 1,
    min_confidence: float = 0.0,
    reject_unfamiliar: bool = False,
    false_alarms: float | None = None,
    seed: int = 0,
    device: Device = None,
) -> Serving:
    """Answer `POST /predict` over HTTP. It prints its address, and returns on Ctrl+C.

    Args:
        model: A `Model`, what `fit` returned, a MODEL folder, or an ONNX file that `export` made.
        host: The address to listen on. Any but loopback needs a token.
        port: 0 takes a free one.
        token: What clients must send as a bearer token. Default: the variable SHOTGAP_TOKEN, or else none.
        max_megabytes: The largest body that a request may have.
        top: As for `predict`.
        min_confidence: As for `predict`.
        reject_unfamiliar: As for `predict`.
        false_alarms: As for `predict`.

    Example:
        >>> fitted = shotgap.fit("photos", out="model")
        >>> shotgap.serve("model", port=8000)  # doctest: +SKIP
    """
    GeneralOptions.among(locals())  # refuses bad values
    rules = DecisionRules(top, min_confidence, reject_unfamiliar, false_alarms)
    token = token or os.environ.get(_TOKEN_VARIABLE) or None
    require(
        token or is_loopback(f"[{host}]" if ":" in host else host),
        f"Other machines could reach {option('host', host)}, so it needs a token. Set {_TOKEN_VARIABLE} to a secret.",
    )
    require(re.fullmatch("[!-~]*", token or ""), "A token can hold only ASCII letters, digits and signs, and no space.")
    require(0 < max_megabytes < float("inf"), f"{option('max_megabytes', max_megabytes)} is out of range. Try 32.")
    with collected_warnings() as warnings:
        classifier = as_predictor(model, needs_flag=rules.needs_flag)
    require(classifier.resize_settings, "This model was fitted on a feature file, and a server takes images.")
    require(top == 1 or not classifier.is_multi_label, f"{option('top')} is for one label to an image. Leave it out.")
    batcher = Batcher(classifier, rules.for_model(classifier), device)
    # One image now, so that what is wrong shows here, and the first client does not wait for the weights.
    Image.new("RGB", (64, 64)).save(blank := io.BytesIO(), "PNG")
    batcher.predict_now([Upload("", blank.getvalue())])

    app = Guard(application(classifier, batcher), token, round(1e6 * max_megabytes))
    with unwinding_when_terminated(), listen(port, host) as listener:
        address = address_of(listener)
        with running(app, listener), suppress(KeyboardInterrupt):
            print(f"Serving at {address}\nCtrl+C ends it.", file=sys.stderr, flush=True)
            _wait_for_the_end()
    return Serving(address=address, images=batcher.images, warnings=warnings)


def _wait_for_the_end() -> None:
    while True:
        time.sleep(1)
