"""Tab completion inside a `%%deconv` cell."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from IPython.core.completer import CompletionContext, SimpleCompletion, SimpleMatcherResult, context_matcher

from deconv_lab.notebook.frames import column_names
from deconv_lab.notebook.vocabulary import BUILDERS, FLAGS, NOISES, SETTINGS, keywords
from deconv_lab.options import CHOICES

_BUILT = {"noise": list(NOISES), "kernel": ["HigherOrder"], "transform": ["BoxCox"]}
_STRINGS_AND_COMMENTS = re.compile(r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|#.*""")


def matcher(variables: Mapping[str, Any]) -> Any:
    """An IPython matcher that offers flags, arguments, choices, noise laws, their keywords, and columns."""

    @context_matcher(identifier="deconv_lab", priority=200)
    def complete(context: CompletionContext) -> SimpleMatcherResult:
        lines = context.full_text.split("\n")[: context.cursor_line]
        before = "\n".join([*lines, context.text_until_cursor]).lstrip()
        if not re.match(r"%%deconv\s", before):
            return {"completions": []}
        fragment, offers, kind, only = _offers(before, context.full_text, variables)
        matching = [offer for offer in offers if offer.lstrip('"').startswith(fragment)]  # A choice brings its quotes.
        completions = [SimpleCompletion(offer, type=kind) for offer in matching]
        return {"completions": completions, "matched_fragment": fragment, "suppress": only, "ordered": True}

    return complete


def _offers(before: str, cell: str, variables: Mapping[str, Any]) -> tuple[str, Iterable[str], str, bool]:
    """The fragment at the cursor, what may stand there, its kind, and whether nothing else may."""
    _, newline, body = before.partition("\n")
    if not newline:
        fragment = before.rpartition(" ")[2]
        return fragment, FLAGS if fragment.startswith("-") else [], "keyword", True
    code = _STRINGS_AND_COMMENTS.sub(lambda match: "" if match[0].startswith("#") else "0", body)
    if "#" in _STRINGS_AND_COMMENTS.sub(lambda match: match[0][0], body.rpartition("\n")[2]):
        return "", [], "text", False
    brackets, start = _open_brackets(code)
    statement = code[start:]
    if re.fullmatch(r"\w*", statement):
        free = [name for name in SETTINGS if not re.search(rf"^{name}\s*=", cell, re.MULTILINE)]
        return statement, [f"{name} = " for name in free], "param", True
    target = statement.partition("=")[0].strip()
    if quoted := re.search(r"""["']([^"'\n]*)$""", code):
        frame = re.search(r"""(?<![\w.])(\w+)\[\[[^][]*$""", code)
        columns = column_names(variables.get(frame[1])) if frame else None
        if columns is not None:
            return quoted[1], [name for name in columns if _needs_no_escape(name)], "dict key", True
        return quoted[1], CHOICES.get(target, []) if not re.search(r"\w[\[(]", statement) else [], "keyword", True
    word = re.search(r"([=(\[,])\s*(\w*)$", statement)
    if word is None:
        return "", [], "text", False
    call = re.search(r"(\w+)$", code[: brackets[-1]]) if brackets else None
    if call and call[1] in BUILDERS and word[1] != "=":
        return word[2], [f"{name}=" for name in keywords(call[1])], "param", not word[2]
    if call and word[1] != "=":
        return "", [], "text", False
    words = [] if brackets else [f'"{choice}"' for choice in CHOICES.get(target, [])]
    only = not word[2] or any(choice[1:].startswith(word[2]) for choice in words)
    return word[2], [*words, *([] if call else _BUILT.get(target, []))], "keyword", only


def _needs_no_escape(name: str) -> bool:
    """Whether a name can stand between quotation marks as it is."""
    return name.isprintable() and not set(name) & set("\"'\\")


def _open_brackets(code: str) -> tuple[list[int], int]:
    """Where the brackets that are still open stand, and where the last statement starts."""
    brackets, start = [], 0
    for index, character in enumerate(code):
        if character in "([{":
            brackets.append(index)
        elif character in ")]}":
            del brackets[-1:]
        elif character == "\n" and not brackets:
            start = index + 1
    return brackets, start
