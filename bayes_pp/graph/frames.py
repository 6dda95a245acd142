"""Take a data frame from any library that narwhals knows, such as polars."""

from typing import Any

import narwhals as nw
import pandas as pd
from narwhals.dependencies import is_into_dataframe


def is_frame(value: Any) -> bool:
    return isinstance(value, pd.DataFrame) or is_into_dataframe(value)


def as_pandas(value: Any) -> Any:
    """A frame as a pandas DataFrame, and anything else as it is."""
    if isinstance(value, pd.DataFrame) or not is_into_dataframe(value):
        return value
    # Column by column, because polars' own conversion needs pyarrow.
    columns = nw.from_native(value, eager_only=True).iter_columns()
    return pd.DataFrame({column.name: column.to_numpy() for column in columns})
