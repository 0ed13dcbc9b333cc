"""Tiny random models of the commonest families, with the features that transformers documents for each."""

import torch
import transformers
from PIL import Image
from samples import picture

PHOTOS = [
    Image.fromarray(picture(kind, 0, size=400, noise=8)[:height, :width])
    for kind, (height, width) in enumerate([(301, 400), (400, 263)])
]
SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
SQUARE = {"height": 32, "width": 32}
FAMILIES = {
    "vit": lambda: (
        transformers.ViTForImageClassification(transformers.ViTConfig(**SMALL, image_size=32, patch_size=8)),
        transformers.ViTImageProcessor(size=SQUARE),
        lambda model, pixels: model.vit(pixels).last_hidden_state[:, 0],
    ),
    "resnet": lambda: (
        transformers.ResNetForImageClassification(
            transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
        ),
        transformers.ConvNextImageProcessor(size={"shortest_edge": 32}),
        lambda model, pixels: model.resnet(pixels).pooler_output.flatten(1),
    ),
    "clip": lambda: (
        transformers.CLIPModel(
            transformers.CLIPConfig(
                text_config=SMALL, vision_config=SMALL | {"image_size": 32, "patch_size": 8}, projection_dim=12
            )
        ),
        transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=SQUARE),
        lambda model, pixels: model.get_image_features(pixels).pooler_output,
    ),
    "dinov2": lambda: (
        transformers.Dinov2Model(transformers.Dinov2Config(**SMALL, image_size=32, patch_size=8)),
        transformers.BitImageProcessor(size={"shortest_edge": 37}, crop_size=SQUARE),
        lambda model, pixels: model(pixels).pooler_output,
    ),
}


def save_family(family, folder):
    torch.manual_seed(0)
    model, processor, documented = FAMILIES[family]()
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    with torch.no_grad():
        return documented(model.eval(), processor(PHOTOS, return_tensors="pt").pixel_values)
