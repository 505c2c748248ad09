"""The errors that a user can mend."""


class InputError(ValueError):
    """A file, setting or argument is unusable. The message names the place and the mend."""


class DeviceError(RuntimeError):
    """The requested device does not work. The message says why and what to install."""


class ConvergenceError(ArithmeticError):
    """A fit did not converge. The message names the setting to change, where there is one."""


def require_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote inside one of ours."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:300].rstrip(".")
