import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import dfs
from dfs.errors import DfsError

HEADER = """% A comment
@RELATION test
@attribute name string
@attribute frameTime numeric
@ATTRIBUTE 'mean pitch'\tREAL
@attribute room { 'small hall', studio,"car, parked"} % where
@attribute class {calm,'very angry'}

@data
"""
DENSE = "a,0,0.1,'small hall',calm\n'b, c',0,?, studio ,'very angry'\nd,0,0,\"car, parked\",?\n"
FORMS = {
    "dense": HEADER + DENSE,
    "sparse": HEADER + "{0 a,2 0.1}\n{0 'b, c', 2 ?, 3 studio, 4 'very angry'}\n{0 d,3 'car, parked',4 ?}\n",
    "sparse after dense": HEADER + DENSE.replace('d,0,0,"car, parked",?', "{0 d,3 'car, parked',4 ?}"),
    "dense after sparse": HEADER + DENSE.replace("a,0,0.1,'small hall',calm", "{0 a,2 0.1}"),
    "comments and weights": HEADER + DENSE.replace("calm\n", "calm, {2} % heavy\n% between\n"),
    "appended with its header": HEADER + DENSE.replace("calm\n", "calm\n" + HEADER),
    "another case": HEADER + DENSE.replace("calm", "'Calm '"),
    "openSMILE's unknown type": HEADER.replace("{calm,'very angry'}", "unknown") + DENSE,
    "no braces": HEADER.replace("{calm,'very angry'}", "calm,'very angry'") + DENSE,
}


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_table_even_if_named_csv(ingest, saved, text):
    store = ingest(saved(text, "features.csv"))
    assert store.feature_names.tolist() == ["mean pitch", "room"]
    assert store.schema.levels[1].tolist() == ["small hall", "studio", "car, parked"]
    assert_array_equal(store.X[:], [[0.1, 0], [np.nan, 1], [0, 2]])
    assert store.y.tolist() == ["calm", "very angry", ""]
    assert store.sample_ids.tolist() == ["a", "b, c", "d"]


@pytest.mark.parametrize("kind", ["unknown", "0,1,2,3", "numeric"])
def test_opensmiles_numbered_classes_and_a_row_of_nan(ingest, saved, kind):
    header = f"@relation r\n@attribute frameIndex numeric\n@attribute f numeric\n@attribute class {kind}\n@data\n"
    store = ingest(saved(header + "0,1.5,3\n1,nan,0\n"))
    assert_array_equal(store.X[:], [[1.5], [np.nan]])
    assert (store.task, store.y.astype(int).tolist(), store.n_missing) == ("classification", [3, 0], 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + DENSE.replace("calm\n", "calm"), r"t\.arff, line 10: \d+ values"),
        (HEADER + DENSE.replace("0.1", "0.l"), r"line 10, column 3 \('mean pitch'\)"),
        (HEADER + DENSE.replace("calm", "clam"), "line 10, column 5.*'clam' is not among the declared"),
        (HEADER + "{2 1,9 1}\n", "line 10: a sparse row"),
        (HEADER + "{2 1}{2 3}\n", "line 10"),
        (HEADER + "{2 1,3 stu\n", "line 10: a sparse row"),
        (HEADER + DENSE + HEADER.replace("mean", "max") + DENSE, "different header"),
        (HEADER.replace("REAL", "relational"), "line 5: attribute 'mean pitch' has the type"),
        (HEADER.replace("@data", ""), "no @data"),
        (HEADER, "no rows"),
    ],
)
def test_refusals_name_the_line(ingest, saved, text, message):
    with pytest.raises(DfsError, match=message):
        ingest(saved(text, "t.arff"))


def _quoted(text):
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


@given(
    rows=st.lists(
        st.tuples(st.floats(allow_infinity=False), st.text("ab ,%'\"{}\\@", max_size=5).map("L{}.".format)),
        min_size=1,
        max_size=6,
    ),
    sparse=st.booleans(),
)
@example(rows=[(0.0, "L%.")], sparse=False)
def test_any_quoted_value_is_read_back_exactly(tmp_path_factory, rows, sparse):
    classes = ",".join(_quoted(label) for label in {label: None for _, label in rows})
    row_format = "{{0 {!r},1 {}}}\n" if sparse else "{!r},{}\n"
    body = "".join(row_format.format(number, _quoted(label)) for number, label in rows)
    path = tmp_path_factory.mktemp("fuzz") / "t.arff"
    path.write_text(f"@relation r\n@attribute {_quoted(rows[0][1])} real\n@attribute y {{{classes}}}\n@data\n{body}")
    store = dfs.ingest(path, path.with_suffix(".zarr"))
    assert_array_equal(store.X[:, 0], [number for number, _ in rows])
    assert store.y.tolist() == [label for _, label in rows]
    assert store.feature_names.tolist() == [rows[0][1]]


@pytest.mark.parametrize("seed", range(3))
def test_random_damage_gives_a_store_or_a_deliberate_error(ingest, saved, seed):
    rng = np.random.default_rng(seed)
    originals = [FORMS["dense"], FORMS["sparse"], 'id,a,b,class\nr,1,2.5,"x"\ns,3,,y\nt,5,6,x\n']
    for _ in range(40):
        characters = list(originals[seed])
        for position in rng.integers(len(characters), size=3):
            characters[position] = rng.choice([*"{}',\"\n%@ ?\\;0é", ""])
        try:
            store = ingest(saved("".join(characters)), "class")
        except DfsError as error:
            cause = error.__cause__
        else:
            cause = None
            assert len(store.y) == store.shape[0]
        assert cause is None, "".join(characters)


def test_a_stray_title_is_named_and_does_not_make_the_file_a_csv(ingest, saved):
    text = "Voices\n@relation r\n@attribute a numeric\n@attribute b numeric\n@attribute c {x,y}\n@data\n"
    with pytest.raises(DfsError, match=r"line 1: expected @attribute.*'Voices'"):
        ingest(saved(text + "1,2,x\n3,4,y\n" * 9, "t.arff"), need_target=False)
