"""What verifiers state their conditions with."""

from xdsl.utils.exceptions import VerifyException


def require(condition: object, problem: str) -> None:
    if not condition:
        raise VerifyException(problem)
