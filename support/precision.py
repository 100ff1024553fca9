"""How accurately native code multiplies float32 matrices."""

from lowerline.support.errors import InputError

PRECISIONS = FULL, FAST = "full", "fast"


def check_precision(name: str) -> None:
    if name not in PRECISIONS:
        raise InputError(f'there is no precision "{name}"; choose {FULL} or {FAST}')
