"""The errors that users are meant to read."""

from collections.abc import Collection


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the cause and the cure."""


class TrainingError(RuntimeError):
    """A run went wrong, and its model was not saved."""


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        listed = ", ".join(str(choice) for choice in choices if choice is not None)
        raise InputError(f"{name} must be one of {listed}, not {value!r}.")


def first_line(error: BaseException) -> str:
    """A library's error, cut to fit inside a message of ours."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300]
