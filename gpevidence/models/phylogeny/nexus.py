"""A NEXUS file, cut down to the commands that DendroPy should read.

Its reader never returns from some of the others, such as a character set made of other sets.
What is left out leaves its line ends behind, so that errors still give the right line.
"""

import io
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gpevidence.models.phylogeny.alignment import SYMBOLS, require_nucleotides

_TAXA = {"TAXA": ("DIMENSIONS", "TAXLABELS")}
_MATRIX = _TAXA | dict.fromkeys(("DATA", "CHARACTERS"), ("DIMENSIONS", "FORMAT", "MATRIX"))
_TREES = _TAXA | {"TREES": ("TRANSLATE", "TREE")}
_ENDS = ("END", "ENDBLOCK")


class Command(NamedTuple):
    """`words` are in upper case, without comments or the closing semicolon."""

    block: str
    words: list[str]
    text: str
    line: int
    closed: bool

    @property
    def options(self) -> dict[str, str]:
        words = [word for word in self.words if word != '"']
        return {
            name: value
            for name, sign, value in zip(words, words[1:], words[2:], strict=False)
            if sign == "="
        }

    def replaced(self, text: str = "") -> "Command":
        return self._replace(text=text + "\n" * self.text.count("\n"))


def split_commands(text: str) -> Iterator[Command]:
    from dendropy.dataio.nexusprocessing import NexusTokenizer

    text = text[len("#NEXUS") :] + " "
    stream = io.StringIO(text)
    tokens = NexusTokenizer(stream, preserve_unquoted_underscores=True)
    block, words, start, line = "", list[str](), 0, 0
    for token in tokens:
        if token != ";" or tokens.is_token_quoted:
            line = line if words else tokens.token_line_num
            words.append(token.upper())
        elif words:
            end = stream.tell() - 1  # the tokenizer has looked one character ahead
            if words[-2:-1] == ["BEGIN"] and (len(words) == 2 or not block):
                # Text between blocks, such as a second #NEXUS, means nothing.
                block, words = words[-1], words[-2:]
            yield Command(block, words, text[start:end], line, closed=True)
            block, words, start = "" if words[0] in _ENDS else block, [], end
    if words:
        yield Command(block, words, text[start:], line, closed=False)


def tree_text(commands: list[Command]) -> str:
    return _joined(commands, _TREES, "tree")


def matrix_text(commands: list[Command]) -> tuple[str, str, int | None]:
    """With it come the file's own symbols for gaps and missing bases, and its count of sites."""
    kept, unknown, sites = [], "", None
    formatted = {command.block for command in commands if command.words[0] == "FORMAT"}
    for command in commands:
        if "MATRIX" in _MATRIX.get(command.block, ()):
            if command.words[0] == "FORMAT":
                command, unknown = _with_plain_format(command)
            elif command.words[0] == "DIMENSIONS":
                count = command.options.get("NCHAR", "")
                sites = int(count) if count.isdecimal() and len(count) < 19 else None
            elif command.words[0] == "MATRIX" and command.block not in formatted:
                kept.append(_with_plain_format(command._replace(words=["FORMAT"], text=""))[0])
        kept.append(command)
    return _joined(kept, _MATRIX, "alignment"), unknown, sites


def _joined(commands: list[Command], wanted: Mapping[str, tuple[str, ...]], name: str) -> str:
    texts = []
    for command in commands:
        first = command.words[0]
        is_content = first in wanted.get(command.block, ())
        if is_content and not command.closed:
            raise ValueError(
                f"{name} has no semicolon to close the {first.lower()} at line {command.line}. "
                "Check that the file is not cut short."
            )
        links_taxa = command.words[:3] == ["LINK", "TAXA", "="] and len(command.words) == 4
        is_frame = command.block in wanted and (first in ("BEGIN", "TITLE", *_ENDS) or links_taxa)
        keep = is_content or (is_frame and command.closed)
        texts.append((command if keep else command.replaced()).text)
    return f"#NEXUS{''.join(texts)} end;"


def _with_plain_format(command: Command) -> tuple[Command, str]:
    """Only DendroPy's "standard" data may have both T and U, and a file's own symbols."""
    options = command.options
    kinds = [options.get("DATATYPE", "DNA")]
    if kinds == ["MIXED"]:  # as in MrBayes' mixed(dna:1-90, rna:91-200)
        kinds = re.findall(r"[(,]([A-Z]+):", "".join(command.words))
    for kind in kinds:
        require_nucleotides(kind.lower())
    own = {options.get("GAP", "-"), options.get("MISSING", "?")} - {"-", "?"}
    unknown = "".join(sorted(symbol for symbol in own if len(symbol) == 1))
    # DendroPy takes a point as the first sequence's base, unless given another symbol for that.
    match = options.get("MATCHCHAR", "\0" if "." in unknown else ".")
    letters = "".join(dict.fromkeys(SYMBOLS[1:] + "UX~" + unknown))
    interleaved = "INTERLEAVE" in command.words and options.get("INTERLEAVE", "YES")[:1] != "N"
    plain = f'datatype=standard symbols="{letters}" matchchar={match}' + " interleave" * interleaved
    return command.replaced(f" format {plain};"), unknown
