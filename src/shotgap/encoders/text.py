"""Class names as vectors, from the text half of an encoder that was trained on captions (SigLIP or CLIP)."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor

from shotgap._utils.messages import require
from shotgap.encoders.encoder import Encoder
from shotgap.encoders.model_files import ModelFiles
from shotgap.encoders.pretrained import loading
from shotgap.encoders.transformers_models import quietly
from shotgap.learners.base import unit_length

_FAMILIES = ("transformers/siglip_vision_model", "transformers/clip_vision_model")
_VOCABULARIES = ("tokenizer.json", "spiece.model", "tokenizer.model", "merges.txt")
_BESIDE_THEM = ("vocab.json", "special_tokens_map.json")
_TOKENIZER = "tokenizer_config.json"  # fetched last, so it shows that the others are there
_TEXTS_PER_BATCH = 32


def reads_text(encoder: Encoder) -> bool:
    """Training moves the image features away from the text's, so a trained encoder no longer does."""
    backbone = encoder.backbone
    if backbone is None or backbone.architecture.get("identity") not in _FAMILIES or len(encoder.history.learned):
        return False
    with loading(encoder.name):
        return "text_config" in ModelFiles.of(encoder.name).config


def in_words(label: str) -> str:
    return re.sub(r"[\s_/-]+", " ", label).strip()


def text_vectors(encoder: Encoder, descriptions: Sequence[Sequence[str]]) -> Tensor:
    """One vector for each class, from all its descriptions. Its product with the encoder's output is their likeness."""
    assert encoder.backbone is not None
    # All of these models learned on lower case, and SigLIP 2's tokenizer does not see to that.
    captions = [f"a photo of {text.lower()}." for own in descriptions for text in own]
    listed = encoder.backbone.probes.answer(["captions", captions], lambda: _embedded(encoder.name, captions).tolist())
    by_class = torch.tensor(listed).split([len(own) for own in descriptions])
    return unit_length(torch.stack([own.mean(dim=0) for own in by_class]))


@torch.no_grad()
def _embedded(name: str, captions: list[str]) -> Tensor:
    import transformers

    with loading(name), quietly():
        files = ModelFiles.of(name)
        model = transformers.AutoModel.from_pretrained(files.folder, dtype=torch.float32, trust_remote_code=False)
        if not (files.has([_TOKENIZER]) and files.has(_VOCABULARIES)):
            for file in (*_VOCABULARIES, *_BESIDE_THEM, _TOKENIZER):
                files.fetch([file])
        require(files.has(_VOCABULARIES), f"{name} has no tokenizer, which it needs to read class names. Add it.")
        tokenizer = transformers.AutoTokenizer.from_pretrained(files.folder, trust_remote_code=False)
    length = model.config.text_config.max_position_embeddings  # SigLIP was trained on captions of just this length
    tokens = tokenizer(captions, padding="max_length", max_length=length, truncation=True, return_tensors="pt")
    batches = tokens["input_ids"].split(_TEXTS_PER_BATCH)
    return unit_length(torch.cat([model.get_text_features(input_ids=batch).pooler_output for batch in batches]))
