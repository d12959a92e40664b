"""The structure in openSMILE's feature names: a low-level descriptor, summarised by a functional."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dfs.errors import DfsError, some_of

_SMOOTHED = re.compile(r"(?P<contour>.+?)_sma\d*(?:nz)?(?P<deltas>(?:_de)*)(?P<band>\[\d+\])?_+(?P<functional>.+)")
# The few GeMAPS features that summarise a whole clip, and so have no smoothing suffix to split at.
_WHOLE_CLIP = {
    "loudnessPeaksPerSec": ("loudness", "peaksPerSec"),
    "VoicedSegmentsPerSec": ("voicedSegments", "perSec"),
    "MeanVoicedSegmentLengthSec": ("voicedSegments", "meanLength"),
    "StddevVoicedSegmentLengthSec": ("voicedSegments", "stddevLength"),
    "MeanUnvoicedSegmentLength": ("unvoicedSegments", "meanLength"),
    "StddevUnvoicedSegmentLength": ("unvoicedSegments", "stddevLength"),
    "equivalentSoundLevel_dBp": ("equivalentSoundLevel", "dBp"),
}


class FeatureName(NamedTuple):
    """The parts of a name such as ``mfcc_sma_de[3]_stddev``."""

    descriptor: str  # mfcc[3]
    functional: str  # stddev
    deltas: int  # 1: the functional summarises the descriptor's first difference


def split_name(name: str) -> FeatureName | None:
    """Return the parts of an openSMILE feature name, or None if ``name`` is not one."""
    if name in _WHOLE_CLIP:
        return FeatureName(*_WHOLE_CLIP[name], deltas=0)
    if match := _SMOOTHED.fullmatch(name):
        return FeatureName(match["contour"] + (match["band"] or ""), match["functional"], match["deltas"].count("_"))
    return None


def opensmile_groups(feature_names: Iterable[str]) -> np.ndarray:
    """Label each openSMILE feature with its low-level descriptor, for ``SLCCASelector(feature_groups=...)``.

    A descriptor's deltas share its label, so ComParE's 6,373 features form 65 groups and IS09's 384 form 16.

    Parameters
    ----------
    feature_names : iterable of str
        Names from a set such as IS09, ComParE or eGeMAPS. Any other name among them forms a group of its own.

    Returns
    -------
    ndarray of shape (n_features,)
        Labels such as ``"mfcc[3]"``.
    """
    return opensmile_labels(feature_names, "descriptor")


def opensmile_labels(feature_names: Iterable[str], field: str) -> np.ndarray:
    """Label each feature with that field of its `FeatureName`, and any other name with itself."""
    names = [str(name) for name in feature_names]
    parts = [split_name(name) for name in names]
    if not any(parts):
        raise DfsError(
            f"None of the names ({some_of(names, 3)}) is an openSMILE feature name, such as 'mfcc_sma[1]_amean'. "
            "Pass the table's column names, or make the group labels yourself."
        )
    return np.array(
        [getattr(part, field) if part else name for name, part in zip(names, parts, strict=True)], dtype=object
    )
