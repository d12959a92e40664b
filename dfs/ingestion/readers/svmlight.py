"""svmlight and LIBSVM files, through scikit-learn's parser, a block at a time."""

import io

import numpy as np
from scipy import sparse

from dfs.ingestion import limits
from dfs.ingestion.columns import Column
from dfs.ingestion.raw_table import RawTable, Spool
from dfs.ingestion.request import Request
from dfs.ingestion.text_file import Line, TextFile, blocks_of


def read_svmlight(file: TextFile, request: Request) -> RawTable:
    """Features are named by their index in the file, which counts from 1 unless an index 0 occurs."""
    request.refuse_transpose(file.source, "svmlight")
    spool, labels, queries, first, width = Spool(request), [], [], 1, 0
    for block in blocks_of(line for line in file.lines() if not line[1].lstrip().startswith("#")):
        X, y, query = _parse(block, file)
        first, width = min(first, X.indices.min(initial=1)), max(width, X.shape[1])
        limits.check_shape(file.source, width)
        spool.append(X)
        labels.append(y)
        queries.append(query)
    table = RawTable(
        file.source,
        [str(index) for index in range(first, width)],
        spool.finish(width).view(columns=range(first, width)),
        vectors={"label": Column(np.concatenate(labels))},
        defaults={"y": ["label"]},
        absent_is_zero=True,
    )
    if (n_queries := sum(map(len, queries))) == table.n_rows:
        table.vectors["qid"], table.defaults["groups"] = Column.of(np.concatenate(queries)), ["qid"]
    elif n_queries:
        table.notes.append(f"Only {n_queries:,} rows of {file.source} have a qid, so it is not taken for the groups")
    return table


def _parse(block: list[Line], file: TextFile) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
    from sklearn.datasets import load_svmlight_file

    try:
        return load_svmlight_file(
            io.BytesIO("\n".join(text for _, text in block).encode()), zero_based=True, query_id=True
        )
    except (ValueError, OverflowError) as error:
        if len(block) == 1:
            problem = f"expected one numeric label, then index:value with rising indices ({error}). Repair the row."
            if "," in block[0][1].split()[0]:
                problem = "the row has several labels, which dfs does not read. Give each label a column of a table."
            raise file.error(block[0][0], problem) from None
        # The parser does not say which line it refused.
        _parse(block[: len(block) // 2], file)
        _parse(block[len(block) // 2 :], file)
        raise
