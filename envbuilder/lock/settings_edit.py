"""Store a changed request in envbuilder.yaml by changing only the lines that differ."""

from contextlib import suppress
from pathlib import Path

import yaml

from envbuilder.core.errors import BadInput
from envbuilder.core.files import decode, parse_yaml, plain_spaces, read_bytes
from envbuilder.core.yaml_edit import YamlText
from envbuilder.lock.settings import Settings, dump_settings, read_settings, settings_of, stored_keys


def edited_settings(path: Path, settings: Settings, *, fresh: bool = False) -> bytes:
    """Return the contents of envbuilder.yaml with the new settings.

    The file keeps its comments, mirrors and encoding. It also keeps its `targets`, unless `fresh` is set.
    """
    if not path.is_file():
        return dump_settings(settings, path.parent).encode()
    try:
        return _edited(path, settings, fresh)
    except BadInput:
        if fresh:  # it may be damaged
            return dump_settings(settings, path.parent).encode()
        raise


def _edited(path: Path, settings: Settings, fresh: bool) -> bytes:
    old, new = (stored_keys(side, path.parent) for side in (read_settings(path), settings))
    data = read_bytes(path)
    text, encoding = decode(data, path)
    mark, document = data.removesuffix(text.encode(encoding)), YamlText(text)
    with suppress(yaml.YAMLError, BadInput, UnicodeEncodeError):
        if fresh:
            document.delete("targets")
        for key in {**old, **new}:
            before, after = old.get(key), new.get(key)
            if before == after:
                continue
            if isinstance(before or after, list):
                document.change_list(key, before or [], after or [])
            elif after is None:
                document.delete(key)
            else:
                document.set(key, after)
        # Read the result back, since YAML features such as aliases can make an edit of one line change other values.
        written = settings_of(parse_yaml(plain_spaces(document.text), path) or {}, path)
        if stored_keys(written, path.parent) == new and (
            fresh or written.targets == read_settings(path).targets
        ):
            return mark + document.text.encode(encoding)
    raise BadInput(
        f"{path} is written in a way that cannot be changed line by line, so nothing was changed",
        "Make the change by hand, and run `envbuilder lock`.",
    )
