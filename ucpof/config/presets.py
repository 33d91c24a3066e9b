"""Finds and reads presets and settings files, and picks the preset that suits a machine."""

import codecs
import os
import tomllib
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ucpof.config.settings import ModelSettings
from ucpof.errors import ConfigError
from ucpof.system.cores import size_thread_pools

_GIB = 2**30
_LLM_TABLES = ("model", "prompt", "shots", "retrieval", "decision", "gate", "fast_lane")
_MAX_FILE_BYTES = 20 * 2**20


def _presets() -> dict[str, Path]:
    """A wheel has them inside the package; a checkout has them beside it."""
    package = Path(__file__).parents[1]
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def read_settings(source: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """The layers of `source`: the preset that its `preset` key names, if any, and then its own values."""
    presets, name = _presets(), os.fspath(source)
    path = presets.get(name, Path(name).expanduser())
    if not path.is_file():
        raise ConfigError(f"{name!r} is neither a file nor a preset. {_hint(Path(name).stem)}")
    values = _read_toml(path)
    if (base := values.pop("preset", None)) is None:
        return [values]
    if str(base) not in presets:
        raise ConfigError(f"{name}: there is no preset {base!r}. {_hint(str(base))}")
    return [*read_settings(base), values]


def _hint(name: str) -> str:
    close = get_close_matches(name.lower(), _presets(), n=1)
    return f"{f'Did you mean {close[0]!r}? ' if close else ''}The presets are {', '.join(_presets())}."


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise ConfigError(
                f"{path} is over {_MAX_FILE_BYTES // 2**20} MiB, the limit for a settings file."
            )
        raw = path.read_bytes()
        utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = raw.decode("utf-16" if utf16 else "utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
        return tomllib.loads(text + "\n")  # Without a last line break, an error there has no line number.
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}, line {line}: this is not UTF-8. Save the file as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}.") from error


def preset_for(device: str, free_bytes: int) -> str:
    """The largest model that fits in half precision. On a CPU, time is shorter than memory."""
    if device != "cpu" and free_bytes >= 20 * _GIB:
        return "gpu"
    if device != "cpu" and free_bytes >= 6 * _GIB:
        return "cpu-large"
    return "cpu"


def choose_preset(model: ModelSettings, keys: Iterable[str], *, needs_llm: bool = False) -> tuple[str, str]:
    """The preset for the device and precision that `model` asks for, and a sentence that says why.

    A CPU gets no language model, unless the task needs one or the `keys` that the user has set are about one.
    """
    size_thread_pools()
    from ucpof.system.devices import choose_device, free_memory  # Importing torch takes seconds.

    device = choose_device(model.device)
    about_llm = (key.partition(".")[0] in _LLM_TABLES and key != "model.device" for key in keys)
    if device.type == "cpu" and not (needs_llm or any(about_llm)):
        return "fast", (
            "Using the fast preset, with no language model, since there is no GPU. To add one, pass "
            "--config chat with its model.url, or --config cpu for a small local one."
        )
    free = free_memory(device)
    preset = preset_for(device.type, free // 2 if model.precision == "float32" else free)
    return (
        preset,
        f"Using the {preset} preset, for the {device.type.upper()} with {free / _GIB:.0f} GiB free.",
    )
