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
_ENDS = 3  # the names at each end that are searched for such a word
_ROUNDING = 0.01


def find_margins(X: Array, rows: list[str], columns: list[str]) -> tuple[list[int], list[int]]:
    """Return the indices of the rows, and of the columns, to leave out."""
    if rows[-1:] == columns[-1:] == ["All"] and _is_margin(X) and _is_margin(X.T):
        return [len(rows) - 1], [len(columns) - 1]
    return _find(X, rows, "row"), _find(X.T, columns, "column")


def _is_margin(X: Array) -> bool:
    """Say whether the last row could be pandas' sum or mean of the others."""
    last, others = X[-1], X[:-1]
    low, high = (f.reduce(others, initial=np.nan) for f in (np.fmin, np.fmax))
    is_outside = (last < low * (1 - _ROUNDING)) | (last > high * (1 + _ROUNDING))
    return not is_outside.any() or np.allclose(last, np.nansum(others, axis=0), _ROUNDING, 0)


def _find(X: Array, names: list[str], kind: str) -> list[int]:
    places = range(len(names))
    suspects = {i for i in [*places[:_ENDS], *places[-_ENDS:]] if _MAY_BE_SUM.search(names[i])}
    if not _KNOWN.isdisjoint(names):
        suspects.update(i for i in places if names[i] in _KNOWN)
    found = [i for i in suspects if names[i] in _COUNTERS]
    for i in sorted(suspects.difference(found), reverse=True):
        seen = ~np.isnan(X[i])
        total, others = X[i, seen], np.delete(X, [i, *found], axis=0)[:, seen]
        if len(others) < (1 if names[i] in _TOTALS else 2) or not total.any():
            continue
        parts = np.nansum(others, axis=0)
        sums = parts, parts + np.nansum(X[found][:, seen], axis=0)
        if any(np.allclose(total, value, rtol=_ROUNDING, atol=0) for value in sums):
            found.append(i)
        elif names[i] in _TOTALS and not (others > total).any():
            raise ValueError(
                f"the {kind} {names[i]!r} looks like a total, but is not the sum of the others:"
                " remove it, or rename it if it is data"
            )
    return sorted(found)
