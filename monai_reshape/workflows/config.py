"""Looking at the bundle config that is being run, and at the command line that started it."""

import inspect
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from fire.parser import DefaultParseValue
from monai.bundle import ConfigParser, ConfigWorkflow

from monai_reshape.errors import InputError, did_you_mean

# Top-level keys that MONAI reads itself.
SECTIONS = {"_meta_", "bundle_root", "dataset_dir", "imports", "initialize", "run", "finalize", "save_execute_config"}
CODE_MARKS = ("$", "@", "%")  # start an expression, a reference and a macro

T = TypeVar("T")
_NESTED = ContextVar("nested", default=False)


def running_parser() -> ConfigParser:
    """Return the parser that is evaluating the caller. MONAI hands components no reference to it."""
    return _calling(ConfigParser)


def config_folder() -> Path:
    """Return the folder of the config that is being run."""
    return _calling(ConfigWorkflow).config_root_path.resolve()


def _calling(kind: type[T]) -> T:
    frame = inspect.currentframe()
    while frame is not None:
        if isinstance(caller := frame.f_locals.get("self"), kind):
            return caller
        frame = frame.f_back
    raise RuntimeError("this must be called from a MONAI bundle config")


@contextmanager
def nested() -> Iterator[None]:
    """Hide the command line from the configs that another config runs inside this block."""
    token = _NESTED.set(True)
    try:
        yield
    finally:
        _NESTED.reset(token)


def from_command_line() -> bool:
    """Whether ``python -m monai.bundle`` started the running config."""
    return not _NESTED.get() and Path(sys.argv[0]).parts[-3:] == ("monai", "bundle", "__main__.py")


def typed_values() -> dict[str, str]:
    """Return the command line's values as typed. MONAI's parsing would turn ``run#2`` into ``run``, ``1_0`` into 10."""
    flags: dict[str, list[str]] = {}
    current: list[str] = []
    for word in sys.argv if from_command_line() else []:
        if not word.startswith("--"):
            current.append(word)
            continue
        name, equals, value = word[2:].partition("=")
        if (name := name.replace("-", "_")) in flags:
            raise InputError(f'--{name} is given twice; give it once, and several values as --{name} "[a,b]"')
        current = flags[name] = [value] if equals else []
    for name, words in flags.items():
        if len(words) > 1:
            one, several = " ".join(words), ",".join(word.strip(",") for word in words)
            raise InputError(f'--{name} is followed by {len(words)} words; write "{one}" or, for a list, "[{several}]"')
    return {name: words[0] for name, words in flags.items() if words and not words[0].startswith(("$", "@"))}


def option_value(parser: ConfigParser, name: str) -> Any:
    """Return the value of a top-level key, with expressions evaluated."""
    return as_written(parser.get_parsed_content(name))


def as_written(value: Any) -> Any:
    """Undo the parser's rewriting of every ``#`` as its separator ``::``."""
    if isinstance(value, list):
        return [as_written(item) for item in value]
    return value.replace("::", "#") if isinstance(value, str) else value


def as_data(texts: list[str]) -> list[str]:
    """Return text from a table in a form that a config evaluates to just that text, and never runs."""

    def escaped(text: str) -> str:
        return "$'" + "".join(f"\\U{ord(letter):08x}" for letter in text) + "'"

    return [escaped(text) if text.startswith(CODE_MARKS) else text for text in texts]


def referenced_keys(config: Mapping[str, Any]) -> set[str]:
    """Return the top-level keys that the references and macros in `config` name."""
    return set(re.findall(r"[@%](\w+)", repr(config)))


def check_no_stray_keys(parser: ConfigParser, options: Collection[str]) -> None:
    """Refuse a top-level value that nothing reads; MONAI accepts any mistyped override in silence."""
    config = parser.get()
    referenced = referenced_keys(config)
    for key, value in config.items():
        if key in ("help", "h"):
            show_help(options)
        if key not in {*options, *SECTIONS, *referenced} and not isinstance(value, dict):
            raise not_an_option(key, options)
    typed = typed_values()
    shipped = ConfigParser.load_config_files(DefaultParseValue(typed["config_file"])) if "config_file" in typed else {}
    for key, value in typed.items():
        is_component = isinstance(shipped.get(key), dict) or str(shipped.get(key)).startswith("$")
        if is_component and key not in options and not value.startswith("{"):
            raise not_an_option(key, options)
        check_python_spelling(key, value)


def check_python_spelling(key: str, value: str) -> None:
    """Refuse YAML's words in a typed ``--component#key``: they would arrive as text, and so count as true."""
    if "#" in key and value in ("true", "false", "null"):
        raise InputError(f"--{key} takes Python's spelling: True, False or '$None'; got {value}")


def show_help(options: Collection[str], pages: str = "docs/options.md") -> NoReturn:
    """List the options, and exit."""
    print(f"The options, explained in {pages}:", *sorted(f"--{name}" for name in options), sep="\n  ")
    raise SystemExit(0)


def not_an_option(key: str, options: Collection[str]) -> InputError:
    """Return the error for a mistyped option."""
    hint = did_you_mean(f"--{key}", [f"--{name}" for name in options]) or "; --help lists them"
    return InputError(f"--{key} is not an option of this config{hint}")


def component_key(config: dict[str, Any], name: str) -> str:
    """Return text that changes whenever a component of a resolved config does, or anything that it refers to."""
    names = [name]
    for key in names:
        referred = re.findall(r"@(?:options\.)?(\w+)", repr(config.get(key)))
        names += [other for other in dict.fromkeys(referred) if other not in names]
    return " ".join(repr(config.get(key)) for key in names)


def resolved_config(options: dict[str, Any], left_in_place: Collection[str]) -> dict[str, Any]:
    """Return the running config as plain data, with values for the references to options but `left_in_place`."""
    config = {key: value for key, value in running_parser().get().items() if key != "_meta_"}
    values = {key: value for key, value in config.items() if not isinstance(value, dict | str)} | options
    values = {key: value for key, value in values.items() if key not in left_in_place}

    def resolve(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: resolve(value) for key, value in item.items()}
        if isinstance(item, list | tuple):
            return [resolve(value) for value in item]
        if isinstance(item, str) and (match := re.fullmatch(r"(?:\$@options\.|@)(\w+)", item)) and match[1] in values:
            return resolve(values[match[1]])
        return item if isinstance(item, str | int | float | None) else str(item)

    return resolve(options | config | options)
