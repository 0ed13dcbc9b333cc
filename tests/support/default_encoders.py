"""Tiny stand-ins for the default encoders, so that nothing is downloaded."""

import torch
import transformers
from make_stored import BLOCKS, save_source
from tokenizers import Tokenizer, models, pre_tokenizers

from shotgap.encoders import choose
from shotgap.pipeline import candidates, search_space

WORDS = ["<pad>", "a", "photo", "of", ".", "red", "green", "apple", "pear"]


def save_captioned(name):
    torch.manual_seed(0)
    text = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    text |= {"vocab_size": len(WORDS), "max_position_embeddings": 8, "bos_token_id": 0, "eos_token_id": 0}
    model = transformers.SiglipModel(transformers.SiglipConfig(text_config=text, vision_config=BLOCKS))
    words = Tokenizer(models.WordLevel({word: place for place, word in enumerate(WORDS)}, "<pad>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>")
    processor = transformers.SiglipImageProcessor(size={"height": 8, "width": 8})
    for part in (model, tokenizer, processor):
        part.save_pretrained(name)
    return model.eval(), tokenizer, processor


def use_tiny_defaults(monkeypatch):
    """They are saved in the working folder."""
    save_source("dinov2")
    monkeypatch.setattr(choose, "DEFAULT_ENCODER", "dinov2")
    monkeypatch.setattr(search_space, "SECOND_ENCODER", "siglip")
    monkeypatch.setattr(candidates, "LEARNERS_TRIED", ("lda@0.1",))
    return save_captioned("siglip")
