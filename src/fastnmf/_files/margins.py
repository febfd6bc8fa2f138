"""Rows and columns that programs add to a table, and that are not data."""

import re

import numpy as np

from fastnmf._base.typing import Array

_HTSEQ = "__no_feature __ambiguous __too_low_aQual __not_aligned __alignment_not_unique"
_STAR = "N_unmapped N_multimapping N_noFeature N_ambiguous"
_COUNTERS = frozenset(_HTSEQ.split() + _STAR.split())
_TOTALS = frozenset(
    spell(name)
    for name in ["total", "totals", "grand total", "sum"]
    for spell in (str.lower, str.upper, str.capitalize, str.title)
)
_KNOWN = _COUNTERS | _TOTALS
_MAY_BE_SUM = re.compile(r"(?<![a-z])(totals?|sum|all|gesamt|summe|somme)(?![a-z])", re.I)
_ENDS = 3  # Only so many names at each end are searched for such a word, since searching is slow.
_ROUNDING = 0.01  # A sum of rounded numbers may differ by this share from the rounded sum.


def may_be_sum(name: str) -> bool:
    """Tell whether a name has a word such as "total" in it."""
    return _MAY_BE_SUM.search(name) is not None


def find_margins(X: Array, rows: list[str], columns: list[str]) -> tuple[list[int], list[int]]:
    """Return the indices of the rows, and of the columns, to leave out."""
    if rows[-1:] == columns[-1:] == ["All"] and _is_sum_or_mean(X) and _is_sum_or_mean(X.T):
        return [len(rows) - 1], [len(columns) - 1]
    return _find(X, rows, "row"), _find(X.T, columns, "column")


def _is_sum_or_mean(X: Array) -> bool:
    """Say whether the last row could be pandas' sum or mean of the others."""
    last, others = X[-1], X[:-1]
    low = np.fmin.reduce(others, initial=np.nan)
    high = np.fmax.reduce(others, initial=np.nan)
    is_outside = (last < low * (1 - _ROUNDING)) | (last > high * (1 + _ROUNDING))
    return not is_outside.any() or _agree(last, np.nansum(others, axis=0))


def _agree(written: Array, computed: Array) -> bool:
    return np.allclose(written, computed, rtol=_ROUNDING, atol=0)


def _find(X: Array, names: list[str], kind: str) -> list[int]:
    """Return the rows of X that are an aligner's counters, or sums of the others."""
    places = range(len(names))
    suspects = {i for i in [*places[:_ENDS], *places[-_ENDS:]] if may_be_sum(names[i])}
    if not _KNOWN.isdisjoint(names):
        suspects.update(i for i in places if names[i] in _KNOWN)
    found = [i for i in suspects if names[i] in _COUNTERS]
    for i in sorted(suspects.difference(found), reverse=True):
        seen = ~np.isnan(X[i])
        total = X[i, seen]
        others = np.delete(X, [i, *found], axis=0)[:, seen]
        # A name such as ALL may be data, and to equal just one other row proves little.
        fewest_parts = 1 if names[i] in _TOTALS else 2
        if len(others) < fewest_parts or not total.any():
            continue
        of_data = np.nansum(others, axis=0)
        of_margins = np.nansum(X[found][:, seen], axis=0)
        if _agree(total, of_data) or _agree(total, of_data + of_margins):
            found.append(i)
        elif names[i] in _TOTALS and not (others > total).any():
            raise ValueError(
                f"the {kind} {names[i]!r} looks like a total, but is not the sum of the others:"
                " remove it, or rename it if it is data"
            )
    return sorted(found)
