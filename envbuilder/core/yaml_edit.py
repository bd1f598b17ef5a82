"""Change the top-level keys of a user's YAML file, and leave every other byte as it is.

ruamel.yaml's round trip re-indents the whole file and drops the comments that follow a removed item.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

import yaml

from envbuilder.core.files import plain_spaces

Node = Any  # of PyYAML, with marks that count characters


class YamlText:
    """The text of a YAML file, edited in place. Keys match in any letter case, and with `_` in place of `-`."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._newline = "\r\n" if "\r\n" in text else "\n"

    def set(self, key: str, value: object) -> None:
        """Set a top-level key to a scalar, or to a list if the key has no value yet."""
        root, (name, old) = self._root(), self._pair(key)
        if name and isinstance(value, list) and not (root.flow_style or _span(old)):
            self._add_lines(
                name.end_mark.index, [f"{' ' * name.start_mark.column}- {_shown(one)}" for one in value]
            )
        elif name:
            self._replace(old, value, flow=root.flow_style)
        elif root and root.flow_style:
            self._insert_in_flow(root, len(root.value), f"{json.dumps(key)}: {json.dumps(value)}")
        else:
            lines = (
                [f"{key}:", *(f"- {_shown(one)}" for one in value)]
                if isinstance(value, list)
                else [f"{key}: {_shown(value)}"]
            )
            indent, end = (root.start_mark.column, root.end_mark.index) if root else (0, len(self.text))
            self._add_lines(end - 1, [" " * indent + line for line in lines])

    def delete(self, key: str) -> None:
        name, value = self._pair(key)
        if name and self._root().flow_style:
            self._cut_from_flow(name.start_mark.index, value.end_mark.index)
        elif name:
            self._cut_lines(name.start_mark.index, _end(value))

    def change_list(self, key: str, old: Sequence[str], new: Sequence[str]) -> None:
        """Edit the list under `key`, whose items are `old`, so that it holds `new`.

        A scalar counts as a list of one.
        """
        node = self._pair(key)[1]
        if not (old or isinstance(node, yaml.SequenceNode)):
            return self.set(key, list(new))
        if isinstance(node, yaml.ScalarNode):
            if len(new) < 2:
                return self.set(key, new[0]) if new else self.delete(key)
            self._replace(node, [node.value], flow=True)
        at = 0
        for item in old:
            rest = list(new[at:])
            if rest and rest[0] not in old and _name(rest[0]) == _name(item):
                node = self._pair(key)[1]
                self._replace(node.value[at], rest[0], flow=node.flow_style)
            elif item in rest:
                for added in rest[: rest.index(item)]:
                    self._insert(key, at, added)
                    at += 1
            else:
                self._remove(key, at)
                continue
            at += 1
        for place, added in enumerate(new[at:], at):
            self._insert(key, place, added)
        return None

    def _root(self) -> Node:
        root = yaml.compose(plain_spaces(self.text), yaml.CSafeLoader)
        return root if isinstance(root, yaml.MappingNode) else None

    def _pair(self, key: str) -> tuple[Node, Node]:
        pairs = root.value if (root := self._root()) else ()
        return next((pair for pair in pairs if pair[0].value.lower().replace("_", "-") == key), (None, None))

    def _insert(self, key: str, at: int, value: str) -> None:
        node = self._pair(key)[1]
        if not isinstance(node, yaml.SequenceNode):
            self.set(key, [value])
        elif node.flow_style:
            self._insert_in_flow(node, at, _shown(value, flow=True))
        else:
            after = _end(node.value[at - 1]) if at else self._pair(key)[0].end_mark.index
            self._add_lines(after, [f"{' ' * node.start_mark.column}- {_shown(value)}"])

    def _remove(self, key: str, at: int) -> None:
        node = self._pair(key)[1]
        start, end = node.value[at].start_mark.index, _end(node.value[at])
        if node.flow_style:
            self._cut_from_flow(start, end)
        else:
            self._cut_lines(self.text.rindex("-", 0, start), end)

    def _replace(self, node: Node, value: object, *, flow: bool) -> None:
        text = (
            json.dumps(value, ensure_ascii=False)
            if getattr(node, "style", "") == '"'
            else _shown(value, flow=flow)
        )
        self._splice(node.start_mark.index, _end(node), text if _span(node) else f" {text}")

    def _insert_in_flow(self, node: Node, at: int, text: str) -> None:
        if not at:
            start = node.start_mark.index + 1
            if re.fullmatch(r"\s*(#.*)?\s*", self.text[start : self._line_end(start)]):
                return self._add_lines(start, [f"{' ' * (self._root().start_mark.column + 2)}{text},"])
            return self._splice(start, start, f"{text}, " if node.value else text)
        before = node.value[at - 1]
        first, last = before if isinstance(before, tuple) else (before, before)
        end = last.end_mark.index
        lead = self.text[self._line_start(first.start_mark.index) : first.start_mark.index]
        rest = re.fullmatch(r"\s*(,?)\s*(#.*)?\s*", self.text[end : self._line_end(end)])
        if rest and not lead.replace(",", "").strip():  # each item has a line of its own
            indent = lead.partition(",")[0]
            return self._add_lines(end, [f"{indent}{text}," if rest[1] else f"{indent}, {text}"])
        return self._splice(end, end, f", {text}")

    def _cut_from_flow(self, start: int, end: int) -> None:
        line = self._line_start(start)
        if following := re.compile(r"[ \t]*,[ \t]*").match(self.text, end):
            end = following.end()
        elif leading := re.search(r",[ \t]*\Z", self.text[line:start]):
            start = line + leading.start()
        elif later := re.compile(r"(?:\s|#[^\n]*\n)*,").match(self.text, end):
            self._splice(later.end() - 1, later.end(), " ")
        if re.fullmatch(r"\s*(#.*)?\s*", self.text[line:start] + self.text[end : self._line_end(end)]):
            start, end = line, self._line_end(end)
        self._splice(start, end, "")

    def _cut_lines(self, start: int, end: int) -> None:
        """Delete the lines that a span of the text touches, but keep blank lines and comment lines."""
        start, end = self._line_start(start), self._line_end(end)
        lines = self.text[start:end].splitlines(keepends=True)
        self._splice(start, end, "".join(line for line in lines if line.strip()[:1] in ("", "#")))

    def _add_lines(self, after: int, lines: Sequence[str]) -> None:
        end = self._line_end(max(after, 0))
        opening = self._newline if self.text[:end] and not self.text[:end].endswith("\n") else ""
        self._splice(end, end, opening + "".join(line + self._newline for line in lines))

    def _line_start(self, index: int) -> int:
        return self.text.rfind("\n", 0, index) + 1

    def _line_end(self, index: int) -> int:
        return self.text.find("\n", index) + 1 or len(self.text)

    def _splice(self, start: int, end: int, text: str) -> None:
        self.text = self.text[:start] + text + self.text[end:]


def _end(node: Node) -> int:
    """Return where a node's own text ends. PyYAML's end mark for a block also covers the comments after it."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        last = node.value[-1]
        return _end(last[1] if isinstance(last, tuple) else last)
    in_block = getattr(node, "style", "") in ("|", ">") and node.end_mark.column == 0
    return int(node.end_mark.index - 1 if in_block else node.end_mark.index)


def _span(node: Node) -> int:
    return int(node.end_mark.index - node.start_mark.index)


def _name(item: str) -> str:
    """Return a list item's first word, normalized. If an edit keeps that word, the item keeps its place and comment."""
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w./-]", item.lower())[0]) or item


def _shown(value: object, *, flow: bool = False) -> str:
    if flow or isinstance(value, list):
        listed = value if isinstance(value, list) else [value]
        text = yaml.safe_dump(listed, default_flow_style=True, allow_unicode=True, width=2**30).strip()
        return text if isinstance(value, list) else text[1:-1]
    return yaml.safe_dump([value], allow_unicode=True, width=2**30).strip().removeprefix("- ")
