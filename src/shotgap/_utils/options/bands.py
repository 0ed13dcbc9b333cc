"""The user's choice among the bands of a TIFF."""

from collections.abc import Sequence

from shotgap._utils.messages import InputError, option, require

Bands = tuple[int, ...]  # those to show as red, green and blue, or one as grey; the first band is 1


def checked_bands(bands: str | Sequence[int] | int | None) -> Bands | None:
    if bands is None:
        return None
    refusal = (
        f"{option('bands', bands)} is no choice of bands. "
        "Give three numbers, for red, green and blue, or one, for grey. The first band is 1."
    )
    try:
        given = str(bands).split(",") if isinstance(bands, str | int) else bands
        numbers = tuple(int(str(number)) for number in given)
    except (TypeError, ValueError) as error:
        raise InputError(refusal) from error
    require(len(numbers) in (1, 3) and min(numbers) >= 1, refusal)
    return numbers
