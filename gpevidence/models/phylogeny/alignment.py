"""An alignment of nucleotides, as its distinct site patterns."""

from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from hashlib import blake2b
from typing import TypeAlias

import numpy as np

from gpevidence.checks import Array
from gpevidence.checks.wording import counted
from gpevidence.model import Fingerprint

Sequences: TypeAlias = list[tuple[str, str]]

SYMBOLS = "!ACMGRSVTWYHKDBN"
"""IUPAC's letter for each code, whose bits are the bases that it allows: A, C, G and T."""
UNKNOWN = 15
_CODES = np.zeros(256, np.uint8)
for _letter, _code in [*zip(SYMBOLS, range(16), strict=True), ("U", 8)]:
    _CODES[[ord(_letter), ord(_letter.lower())]] = _code
_CODES[list(b"-?~Xx")] = UNKNOWN
_AMINO_ACIDS_ONLY = "EFILPQ"
_MOST_LISTED = 5


def code_of(letters: str) -> int:
    """Of a base that is any of these."""
    return int(np.bitwise_or.reduce(_CODES[list(letters.encode())]))


def plain(name: str) -> str:
    """Newick and NEXUS write a space as an underscore, so the two are taken as the same."""
    return " ".join(name.replace("_", " ").split())


def require_distinct(names: Iterable[str], argument: str) -> None:
    if repeats := [name for name, count in Counter(map(plain, names)).items() if count > 1]:
        raise ValueError(
            f"{argument} has {_listed(repeats)} more than once. Give each taxon a name of its own."
        )


def require_nucleotides(kind: str) -> None:
    if kind not in ("dna", "rna", "nucleotide", "nucleotides"):
        raise ValueError(
            f"alignment has {kind[:40]} data, and these models are of nucleotides. Give DNA or "
            "RNA, which NEXUS marks with datatype=dna."
        )


class Alignment:
    """`patterns` has a row of codes for each of `names`, and `counts` the sites in each column."""

    def __init__(self, sequences: Sequences, sites: int | None = None) -> None:
        if len(sequences) < 2:
            raise ValueError(
                f"alignment has {counted(len(sequences), 'sequence')}. A tree needs at least two."
            )
        sequences = [(name.strip(), "".join(letters.split())) for name, letters in sequences]
        sequences.sort(key=lambda each: plain(each[0]))
        self.names = [name for name, _ in sequences]
        require_distinct(self.names, "alignment")
        usual = Counter(len(letters) for _, letters in sequences).most_common(1)[0][0]
        for name, letters in sequences:
            if len(letters) != (sites or usual):
                raise ValueError(
                    f"alignment has {counted(len(letters), 'site')} for {name!r}, but "
                    f"{sites or usual:,} {'in its header' if sites else 'for others'}. The "
                    "sequences must be whole, and aligned with gaps to one length."
                )
        if not usual:
            raise ValueError("alignment has no sites.")
        self.sites = usual
        columns = np.column_stack([_encoded(*each) for each in sequences])
        distinct, counts = np.unique(columns.view(f"V{len(sequences)}"), return_counts=True)
        self.patterns = distinct.view(np.uint8).reshape(len(counts), -1).T
        self.counts = counts

    @property
    def fingerprint(self) -> Fingerprint:
        """An observation is a whole site, as a hash short enough for a float to hold."""
        hashes = [blake2b(column.tobytes(), digest_size=6).digest() for column in self.patterns.T]
        return Fingerprint.of(np.repeat([int.from_bytes(each) for each in hashes], self.counts))

    @property
    def frequencies(self) -> Array:
        """Of the bases that are known, with one more of each so that none is zero."""
        seen = [1 + (self.patterns == 1 << base).sum(axis=0) @ self.counts for base in range(4)]
        return np.array(seen) / sum(seen)

    def rows_of(self, tips: Sequence[str]) -> list[int]:
        """A tip is a sequence's name or else, since FASTA adds descriptions, its first word."""
        rows = {plain(name): row for row, name in enumerate(self.names)}
        words = [plain("".join(name.split()[:1])) for name in self.names]
        repeats = Counter(words)
        rows = {word: row for row, word in enumerate(words) if repeats[word] == 1} | rows
        found = {tip: rows[plain(tip)] for tip in tips if plain(tip) in rows}
        used = {row: tip for tip, row in found.items()}
        extra = [tip for tip in tips if tip not in found or used[found[tip]] != tip]
        lacking = [name for row, name in enumerate(self.names) if row not in used]
        if not extra and not lacking:
            return list(found.values())
        parts = [
            f" Only the {owner} has {_listed(names)}."
            for owner, names in (("tree", extra), ("alignment", lacking))
            if names
        ]
        for tip in extra[:1]:
            parts += [f" Is {tip!r} {near!r}?" for near in get_close_matches(tip, lacking, 1)]
        raise ValueError(
            f"The taxa of tree and alignment do not match.{''.join(parts)} Rename or remove them."
        )


def _encoded(name: str, letters: str) -> Array:
    codes = _CODES[np.frombuffer(letters.encode("ascii", "backslashreplace"), np.uint8)]
    if codes.all() and letters.isascii():
        return codes
    site = next(i for i, letter in enumerate(letters) if not (letter.isascii() and codes[i]))
    fault = f"alignment has {letters[site]!r} at site {site + 1:,} of {name!r}"
    # These six letters make up a third of most proteins.
    if sum(map(letters.upper().count, _AMINO_ACIDS_ONLY)) > 0.05 * np.sum(codes != UNKNOWN):
        raise ValueError(f"{fault}, and looks like protein. These models are of DNA or RNA.")
    if letters[site] == ".":
        raise ValueError(f"{fault}, which may be a gap or the first sequence's base. Write which.")
    raise ValueError(f"{fault}. Use A, C, G, T or U, an IUPAC code, or - or ? for missing.")


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(repr(name[:100]) for name in names[:_MOST_LISTED]) + f" and {more:,} more" * (
        more > 0
    )
