"""Records that turn into data frames."""

from typing import TYPE_CHECKING, Any, Protocol

from ragstage.records.base import Record

if TYPE_CHECKING:
    import pandas as pd  # type: ignore[import-untyped, unused-ignore]
    import polars as pl

Columns = dict[str, tuple[Any, list[Any]]]
"""By name, each column's Python type and its values."""


class DataFrame(Protocol):
    """A pandas or polars data frame, for signatures that must import neither."""

    @property
    def columns(self) -> object: ...


class TabularRecord(Record, frozen=True):
    def _columns(self) -> Columns:
        raise NotImplementedError

    def to_polars(self) -> "pl.DataFrame":
        """Returns a Polars frame, with a row for each case of a run or each metric of a comparison."""
        import polars as pl

        return pl.DataFrame([pl.Series(name, rows, kind) for name, (kind, rows) in self._columns().items()])

    def to_pandas(self) -> "pd.DataFrame":
        """Returns a pandas frame, with a row for each case of a run or each metric of a comparison."""
        try:
            import pandas as pd
        except ImportError as error:
            advice = "to_pandas() needs pandas. Install it with 'pip install pandas', or use to_polars()."
            raise ImportError(advice, name="pandas") from error
        # Polars' own to_pandas() would need pyarrow too.
        dtypes, columns = {str: "string", float: "float64", int: "int64"}, self._columns().items()
        return pd.DataFrame(
            {name: pd.Series(rows, dtype=dtypes.get(kind, object)) for name, (kind, rows) in columns}
        )
