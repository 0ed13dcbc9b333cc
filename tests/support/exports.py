"""Writing what a labelling tool exports, and reading back what shotgap made of it."""

import json

from samples import write_tree


def write_export(root, images, files):
    write_tree(root, images)
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return root


def rows_of(data, root):
    paths = [path.removeprefix(f"{root}/") for path in data.paths]
    return sorted(map(" ".join, zip(paths, data.labels, data.splits, strict=True)))


def task(image, *answers, **more):
    results = ([{"from_name": "kind", "type": "choices", "value": {"choices": [answer]}}] for answer in answers)
    return {"id": 1, "data": {"image": image}, "annotations": [{"result": result} for result in results], **more}
