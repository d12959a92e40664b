"""How distances to the landmarks are cut into tasks, and what that costs."""

from dfs.numerics.geometry import spans

_ROWS = 1024
_COLUMNS = 2048


def row_blocks(n_rows: int) -> list[range]:
    """Return the rows of each task that measures distances to the landmarks."""
    return spans(n_rows, _ROWS)


def column_blocks(n_columns: int) -> list[range]:
    """Return the columns of each such task."""
    return spans(n_columns, _COLUMNS)


def task_memory(n_rows: int, n_columns: int, n_landmarks: int, *, with_sums: bool) -> int:
    """Return the peak bytes of a task that multiplies rows by landmarks, or that takes the sums of a block of rows."""
    rows, columns = min(n_rows, _ROWS), min(n_columns, _COLUMNS)
    products = 2 * (rows + n_landmarks) * columns + n_landmarks * max(rows, n_landmarks)
    sums = 2 * n_landmarks**2 + 2 * rows * n_landmarks if with_sums else 0
    return 8 * max(products, sums) + 20 * 2**20


def client_memory(n_landmarks: int, n_scales: int) -> int:
    """Return the peak bytes of the alternation: one matrix for each scale, and a few more."""
    return 8 * (n_scales + 9) * n_landmarks**2
