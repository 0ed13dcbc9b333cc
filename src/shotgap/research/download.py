"""Fetching the benchmarks that may be fetched."""

from dataclasses import dataclass
from pathlib import Path

from shotgap._utils.messages import InputError, first_few, note, option, quiet_loggers, require
from shotgap._utils.storage.atomic import check_unused, check_writable, is_disk_full, replacing
from shotgap._utils.storage.cache import shelf, writing_cache
from shotgap.data.archives import extract
from shotgap.data.splits import BENCHMARKS, published_split


@dataclass(frozen=True)
class Source:
    url: str
    checksum: str


_CIFAR100 = [Source("https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz", "md5:eb9058c3a382ffc7106e4002c42a8d85")]
_OMNIGLOT = "https://raw.githubusercontent.com/brendenlake/omniglot/master/python"

SOURCES = {
    "cifar-fs": _CIFAR100,
    "fc100": _CIFAR100,
    "omniglot": [
        Source(f"{_OMNIGLOT}/images_background.zip", "md5:68d2efa1b9178cc56df9314c21c6e718"),
        Source(f"{_OMNIGLOT}/images_evaluation.zip", "md5:6b91aef0f799c5bb55b94e3f2daec811"),
    ],
}


def download_benchmark(benchmark: str, folder: Path, mirror: str | None) -> None:
    """Fill the folder with the data and its class lists. `mirror` is another place that holds the same files."""
    import pooch

    require(benchmark in BENCHMARKS, f"{benchmark} is unknown. Use {first_few(BENCHMARKS)}.")
    require(
        benchmark in SOURCES,
        f"{benchmark} is made from ImageNet, whose terms allow no redistribution, so shotgap cannot fetch it.\n"
        "Register at image-net.org and download ILSVRC 2012's training set, with one folder for each WordNet id. "
        f"Give that folder as DATA with {option('benchmark', benchmark)}.\n"
        "The pickle, npz and CSV copies that papers use are read as they are.",
    )
    check_writable(folder, folder=True)
    check_writable(folder.absolute().parent, folder=True)  # where its draft goes
    check_unused(folder)  # hidden files count too, since the whole folder is replaced
    archives = []
    with quiet_loggers(pooch.get_logger()), replacing(folder.absolute()) as draft:
        for source in SOURCES[benchmark]:
            name = source.url.rsplit("/", 1)[1]
            url = f"{mirror.rstrip('/')}/{name}" if mirror else source.url
            note(f"Fetching {url}.")
            key = source.checksum.partition(":")[2][:24]  # by which the cache knows the file for its own
            try:
                with writing_cache():
                    archive = pooch.retrieve(url, source.checksum, fname=f"{key}-{name}", path=shelf("archives"))
                    archives.append(Path(archive))
            except InputError:
                raise
            except ValueError as error:
                raise InputError(f"{url} is not the expected file, and nothing was kept: {error}") from error
            except OSError as error:
                if is_disk_full(error):
                    raise
                raise InputError(
                    f"{url} cannot be fetched ({error}). Check the network, or give {option('mirror_url')}."
                ) from error
            (draft / "splits").mkdir(parents=True, exist_ok=True)
            extract(archives[-1], draft)
        for part, names in published_split(benchmark).items():
            (draft / "splits" / f"{part}.txt").write_text("\n".join(names) + "\n", encoding="utf-8")
    for archive in archives:  # kept until now, so that a second try fetches only what the first did not
        archive.unlink(missing_ok=True)
