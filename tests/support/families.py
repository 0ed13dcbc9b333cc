"""Tiny random models of the families that pool or prepare their images in a way of their own."""

import torch
import transformers as hf
from PIL import Image
from samples import picture

WIDE = [Image.fromarray(picture(kind, 0, size=120, noise=8)[:height]) for kind, height in enumerate((90, 77))]
SQUARE = [Image.fromarray(picture(kind, 0, size=96, noise=8)) for kind in range(2)]
SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
BLOCKS = SMALL | {"intermediate_size": 16}
SIZE = {"height": 32, "width": 32}


def pooled(model, pixels):
    return model(pixels).pooler_output


def patch_mean(model, pixels):
    return model(pixels).last_hidden_state.mean(dim=1)


def unmasked_token(model, pixels):
    model.config.mask_ratio = 0.0
    return model.vit(pixels).last_hidden_state[:, 0]


# The model, its processor, its documented feature, and photos that the processor crops as we do.
FAMILIES = {
    "vit-mae": lambda: (
        hf.ViTMAEForPreTraining(hf.ViTMAEConfig(**BLOCKS, decoder_hidden_size=16, decoder_num_hidden_layers=1)),
        hf.ViTImageProcessor(size=SIZE),
        unmasked_token,
        SQUARE,
    ),
    "efficientnet": lambda: (
        hf.EfficientNetModel(hf.EfficientNetConfig(width_coefficient=0.1, depth_coefficient=0.1, hidden_dim=128)),
        hf.EfficientNetImageProcessor(size=SIZE, image_std=[0.47, 0.46, 0.45], include_top=True),
        pooled,
        SQUARE,
    ),
    "mobilevit": lambda: (
        hf.MobileViTModel(hf.MobileViTConfig(hidden_sizes=[8] * 3, neck_hidden_sizes=[8] * 7)),
        hf.MobileViTImageProcessor(size={"shortest_edge": 72}, crop_size={"height": 64, "width": 64}),
        pooled,
        WIDE,
    ),
    "ijepa": lambda: (hf.IJepaModel(hf.IJepaConfig(**BLOCKS)), hf.ViTImageProcessor(size=SIZE), patch_mean, SQUARE),
    "aimv2": lambda: (
        hf.Aimv2VisionModel(hf.Aimv2VisionConfig(**BLOCKS, use_head=False)),
        hf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=SIZE),
        patch_mean,
        WIDE,
    ),
    "data2vec": lambda: (
        hf.Data2VecVisionForImageClassification(hf.Data2VecVisionConfig(**BLOCKS)),
        hf.BeitImageProcessor(size=SIZE, do_center_crop=False),
        lambda model, pixels: pooled(model.data2vec_vision, pixels),
        SQUARE,
    ),
    "levit": lambda: (
        hf.LevitModel(hf.LevitConfig(image_size=64, hidden_sizes=[16] * 3, depths=[1] * 3, key_dim=[4] * 3)),
        hf.LevitImageProcessor(size={"shortest_edge": 64}, crop_size={"height": 64, "width": 64}),
        pooled,
        WIDE,
    ),
    "dinov2-classifier": lambda: (
        hf.Dinov2ForImageClassification(hf.Dinov2Config(**SMALL | {"image_size": 56})),
        hf.BitImageProcessor(size={"shortest_edge": 37}, crop_size=SIZE),
        lambda model, pixels: pooled(model.dinov2, pixels),
        WIDE,
    ),
}


@torch.no_grad()
def save(family, folder):
    """The photos and their documented features."""
    torch.manual_seed(0)
    model, processor, documented, photos = FAMILIES[family]()
    for module in model.modules():  # the library's own start lets next to nothing of an image reach the output
        if isinstance(module, torch.nn.Linear | torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(module.weight, nonlinearity="linear")
        elif isinstance(module, torch.nn.BatchNorm2d):
            module.weight.fill_(1)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return photos, documented(model.eval(), processor(photos, return_tensors="pt").pixel_values).flatten(1).numpy()
