"""What a failed download leaves in place of the file."""

import re
from pathlib import Path

from shotgap._utils.messages import require

_HTML = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(?:<\?xml[^>]*>\s*|<!--.*?-->\s*)*<(?:!doctype html|html|head|body)\b", re.I | re.S
)
_LFS_POINTER = b"version https://git-lfs"


def refuse_stand_in(path: Path) -> None:
    if not path.is_file():
        return
    with path.open("rb") as file:
        start = file.read(256)
    require(
        not _HTML.match(start),
        f"{path} is not the data. This is an HTML page: the download failed, or needed a login. Download it again.",
    )
    require(not start.startswith(_LFS_POINTER), f"{path} is a Git LFS pointer, and not the data. Run `git lfs pull`.")
