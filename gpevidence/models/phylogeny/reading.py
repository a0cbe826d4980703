"""Alignments and trees, from files, text or other libraries' objects, as plain Python values."""

import gzip
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from itertools import compress
from pathlib import Path
from string import ascii_uppercase
from typing import Any, NamedTuple

from gpevidence.models.phylogeny import nexus
from gpevidence.models.phylogeny.alignment import (
    SYMBOLS,
    Alignment,
    Sequences,
    code_of,
    require_nucleotides,
)
from gpevidence.models.phylogeny.exclusions import excluded_sites

_STARTS_OF_TEXT = (">", "#NEXUS", "(", "[")


class Node(NamedTuple):
    """A node in a list that has parents before their children. The root's parent is −1."""

    parent: int
    label: str
    length: float | None


def read_alignment(source: Any) -> Alignment:
    if isinstance(source, Mapping):
        return Alignment([(str(name), _letters(name, each)) for name, each in source.items()])
    if hasattr(source, "char_matrices"):
        source = _only_matrix(source)
    if hasattr(source, "taxon_namespace") and hasattr(source, "data_type"):
        require_nucleotides(source.data_type)
        return Alignment(_from_matrix(source))
    if hasattr(source, "get_alignment_length"):  # Biopython's
        return Alignment([(record.id, str(record.seq)) for record in source])
    text = _text(source, "alignment", "a dict of sequences by name, or a DendroPy matrix")
    if text.startswith(">"):
        with _explained("alignment", "FASTA"):
            sequences = _any_letters(text, schema="fasta")
        return Alignment(sequences)
    if _is_nexus(text):
        return _from_nexus(text)
    # PAML and PhyML may follow the counts with I or S, for interleaved or sequential.
    if header := re.match(r"(\d{1,18})\s+(\d{1,18})\b( +[IS] *\n)?", text):
        rows = text[: header.end(2)] + "\n" * bool(header[3]) + text[header.end() :]
        return _from_phylip(rows, int(header[1]), int(header[2]))
    raise ValueError(
        f"alignment begins with {text[:20]!r}, so it is not FASTA (>), NEXUS (#NEXUS) or "
        "PHYLIP (two counts). Save it as one of them, in UTF-8."
    )


def read_tree(source: Any) -> tuple[list[Node], bool | None]:
    """The nodes, and whether the tree says that it is rooted, if it says."""
    if hasattr(source, "seed_node"):
        return _nodes(source), source.is_rooted
    text = _text(source, "tree", "or a DendroPy tree")
    options: dict[str, Any] = {"schema": "nexus", "preserve_underscores": True}
    if _is_nexus(text):
        text = nexus.tree_text(_commands(text, "tree"))
    else:
        if not text.startswith(("(", "[")):
            raise ValueError(
                f"tree begins with {text[:20]!r}, so it is not Newick or NEXUS. Save it as one of "
                "them, in UTF-8."
            )
        # Tips are left as labels, so that a repeated one is reported in our own words.
        options |= {"schema": "newick", "suppress_leaf_node_taxa": True}
        text += ";" * (not text.endswith(";"))
    kind = "NEXUS" if _is_nexus(text) else "Newick"
    hint = " Check its brackets, and that any name with a space or punctuation is in single quotes."
    with _explained("tree", kind, hint), _deeper_recursion(text.count("(")):
        trees = _dendropy().TreeList.get(data=text, extract_comment_metadata=False, **options)
    # MrBayes writes its consensus twice, with and without support values.
    shapes = {
        tuple(
            (node.parent, node.label * (index not in parents)) for index, node in enumerate(nodes)
        )
        for nodes in map(_nodes, trees)
        for parents in [{node.parent for node in nodes}]
    }
    if len(shapes) != 1:
        raise ValueError(f"tree holds {len(trees):,} trees. The topology is fixed, so give one.")
    return _nodes(trees[0]), trees[0].is_rooted


def _nodes(tree: Any) -> list[Node]:
    nodes, waiting = list[Node](), [(tree.seed_node, -1)]
    while waiting:
        node, parent = waiting.pop()
        label = node.label if node.taxon is None else node.taxon.label
        waiting += [(child, len(nodes)) for child in reversed(node.child_nodes())]
        nodes.append(Node(parent, "" if label is None else str(label), node.edge.length))
    return nodes


def _dendropy() -> Any:
    try:
        import dendropy
    except ImportError:
        raise ImportError(
            "Phylogeny reads alignments and trees with DendroPy, which is not installed. In a "
            'clone of gpevidence, run: pip install ".[phylo]"'
        ) from None
    return dendropy


def _text(source: Any, name: str, others: str) -> str:
    if hasattr(source, "read"):
        source = source.read()
    elif isinstance(source, os.PathLike) or (isinstance(source, str) and _is_path(source)):
        if not os.path.exists(path := os.path.expanduser(source)):
            raise FileNotFoundError(f"{name} is {path[:200]!r}, and there is no such file.")
        source = Path(path).read_bytes()
        if Path(path).suffix == ".gz":
            with _explained(name, "gzip"):
                source = gzip.decompress(source)
    if isinstance(source, bytes):
        source = source.decode(errors="replace")
    if not isinstance(source, str):
        raise TypeError(f"{name} is of type {type(source).__name__}. Give a path, text, {others}.")
    if not (text := "\n".join(source.lstrip("\ufeff").splitlines()).strip()):
        raise ValueError(f"{name} is empty.")
    return text


def _is_path(source: str) -> bool:
    start = source.lstrip("\ufeff \t")[:6].upper()
    is_text = not start or "\n" in source or "\r" in source or start.startswith(_STARTS_OF_TEXT)
    return not is_text or os.path.isfile(source)


def _is_nexus(text: str) -> bool:
    return text[:6].upper() == "#NEXUS"


@contextmanager
def _explained(name: str, kind: str, hint: str = "") -> Iterator[None]:
    _dendropy()
    try:
        yield
    except Exception as error:  # DendroPy meets damage with errors of many types
        cause = " ".join(str(getattr(error, "message", None) or error).split()).rstrip(".")
        cause = cause or "it ends too soon"
        cause = re.sub(r"[\w?-]{80,}", lambda long: long[0][:20] + "…", cause)[:300]
        place = f", at line {line}" if (line := getattr(error, "line_num", None)) else ""
        raise ValueError(f"{name} cannot be read as {kind}{place}: {cause}.{hint}") from None


@contextmanager
def _deeper_recursion(levels: int) -> Iterator[None]:
    """DendroPy's parser calls itself once for each open bracket."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + levels)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def _letters(name: Any, sequence: Any) -> str:
    try:
        return sequence.decode() if isinstance(sequence, bytes) else "".join(sequence)
    except TypeError:
        raise TypeError(f"alignment[{name!r}] is not text. Give letters, as in 'ACGT'.") from None


def _commands(text: str, name: str) -> list[nexus.Command]:
    with _explained(name, "NEXUS"):
        return list(nexus.split_commands(text))


def _from_nexus(text: str) -> Alignment:
    commands = _commands(text, "alignment")
    text, own, sites = nexus.matrix_text(commands)
    hint = " Check too that each name is used once, and that ntax, nchar and datatype are right."
    with _explained("alignment", "NEXUS", hint):
        data = _dendropy().DataSet.get(data=text, schema="nexus", preserve_underscores=True)
    unknown = str.maketrans(own, "?" * len(own))
    rows = [
        (name, row.upper().translate(unknown)) for name, row in _from_matrix(_only_matrix(data))
    ]
    whole = Alignment(rows, sites)
    if not (excluded := excluded_sites(commands, whole.sites)):
        return whole
    kept = [site not in excluded for site in range(whole.sites)]
    return Alignment([(name, "".join(compress(row, kept))) for name, row in rows])


def _only_matrix(data: Any) -> Any:
    if len(data.char_matrices) != 1:
        raise ValueError(f"alignment holds {len(data.char_matrices)} matrices. Give one.")
    return data.char_matrices[0]


def _from_matrix(matrix: Any) -> Sequences:
    @cache
    def symbol(state: Any) -> str:  # a set such as {AG} has no symbol of its own
        return state.symbol or SYMBOLS[code_of("".join(state.fundamental_symbols))]

    return [(str(taxon.label), "".join(map(symbol, row))) for taxon, row in matrix.items()]


def _any_letters(text: str, **options: Any) -> Sequences:
    """Read with no check of names or letters, so that `Alignment` can say what is wrong."""
    dendropy = _dendropy()
    taxa = dendropy.TaxonNamespace()
    taxa.require_taxon = taxa.new_taxon
    letters = dendropy.new_standard_state_alphabet(ascii_uppercase + ".*~", case_sensitive=False)
    matrix = dendropy.StandardCharacterMatrix.get(
        data=text, taxon_namespace=taxa, default_state_alphabet=letters, **options
    )
    return _from_matrix(matrix)


def _from_phylip(text: str, taxa: int, sites: int) -> Alignment:
    """The format does not say which of its four layouts a file has, so each is tried."""
    one_line_each = sum(bool(line.strip()) for line in text.split("\n")) == taxa + 1
    readings: list[Alignment] = []
    faults: list[tuple[int, ValueError]] = []
    for interleaved in (True,) if one_line_each else (True, False):
        for strict in (False, True):
            whole = -1
            try:
                with _explained("alignment", "PHYLIP"):
                    rows = _any_letters(
                        text, schema="phylip", strict=strict, interleaved=interleaved
                    )
                whole = sum(len(row) == sites for _, row in rows)
                readings.append(Alignment(rows, sites))
            except ValueError as fault:
                faults.append((whole, fault))
    if not readings:
        raise max(faults, key=lambda fault: fault[0])[1]
    if len({(tuple(each.names), each.patterns.tobytes()) for each in readings}) > 1:
        raise ValueError(
            "alignment can be read as PHYLIP in more than one way: with strict or relaxed names, "
            "interleaved or sequential. Save it as FASTA or NEXUS."
        )
    return readings[0]
