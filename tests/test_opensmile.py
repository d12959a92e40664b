import gzip

import pytest

from dfs import DfsError, opensmile_groups
from dfs.opensmile import split_name


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("pcm_RMSenergy_sma_max", ("pcm_RMSenergy", "max", 0)),
        ("pcm_fftMag_mfcc_sma_de[11]_stddev", ("pcm_fftMag_mfcc[11]", "stddev", 1)),
        ("pcm_fftMag_spectralRollOff25.0_sma_de_de_iqr1-2", ("pcm_fftMag_spectralRollOff25.0", "iqr1-2", 2)),
        ("F0final_sma_ff0_nnz", ("F0final", "ff0_nnz", 0)),
        ("F0semitoneFrom27.5Hz_sma3nz_percentile20.0", ("F0semitoneFrom27.5Hz", "percentile20.0", 0)),
        ("loudnessPeaksPerSec", ("loudness", "peaksPerSec", 0)),
        ("plasma_small_cells", None),
    ],
)
def test_names_split_into_their_parts(name, parts):
    assert split_name(name) == parts


def test_other_columns_form_their_own_groups():
    assert list(opensmile_groups(["F0_sma_max", "F0_sma_de_min", "age"])) == ["F0", "F0", "age"]
    with pytest.raises(DfsError, match="openSMILE"):
        opensmile_groups(["x0", "x1"])


@pytest.mark.parametrize(
    ("file", "n_groups"), [("smile_is09.csv", 16), ("smile_compare.csv.gz", 65), ("smile_egemaps.csv", 38)]
)
def test_every_real_name_has_its_own_parts(data_folder, file, n_groups):
    with (gzip.open if file.endswith(".gz") else open)(data_folder / "files" / file, "rt") as lines:
        names = next(lines).strip().split(";")[2:]
    assert len({split_name(name) for name in names} - {None}) == len(names)
    assert len(set(opensmile_groups(names))) == n_groups
