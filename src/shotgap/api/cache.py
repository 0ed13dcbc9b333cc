"""cache."""

from shotgap._utils.messages import collected_warnings, count, note, warn
from shotgap._utils.options.general import GeneralOptions
from shotgap._utils.storage.cache import cache_root, clear_shelves, shelf_sizes, size_limit
from shotgap.api.arguments import documents_shared_options
from shotgap.inference.predictor import Device
from shotgap.report.cache import Cache


@documents_shared_options
def cache(*, clear: bool = False, seed: int = 0, device: Device = None) -> Cache:
    """Show the size of the cached features, decoded pixels, unpacked archives and tunings.

    Args:
        clear: Remove them all, except what a running command uses.

    Example:
        >>> sorted(shotgap.cache().bytes)
        ['archives', 'features', 'pixels', 'tunings']
    """
    GeneralOptions.among(locals())
    sizes = shelf_sizes()
    with collected_warnings() as warnings:
        if not clear:
            note(f"The cache keeps to {size_limit() / 1e9:g} GB. SHOTGAP_CACHE_GB sets another limit.")
        elif in_use := clear_shelves():
            warn(f"Kept {count(len(in_use), 'item')} that a running command uses. Clear the cache again when it ends.")
            sizes = {name: max(0, sizes[name] - left) for name, left in shelf_sizes().items()}
    return Cache(path=str(cache_root()), bytes=sizes, cleared=clear, warnings=warnings)
