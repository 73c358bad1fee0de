"""The current rows of a Delta table, as its log defines them."""

from collections.abc import Iterator

import pyarrow as pa

from labelweave.core.errors import UserError
from labelweave.data.io.files import Location, absolute, display_name


def current_rows(location: Location, most_rows: int) -> Iterator[pa.Table]:
    source = display_name(location)
    try:
        from deltalake import DeltaTable
    except ImportError:
        raise UserError(
            f"{source} is a Delta table, whose files also hold deleted and outdated rows. "
            "To read it by its log, install labelweave[delta]."
        ) from None
    # With one partition, the rows come in the same order each time.
    settings = {"datafusion.execution.target_partitions": 1, "datafusion.execution.batch_size": most_rows}
    try:
        table = DeltaTable(absolute(location))
        schema = pa.schema(table.schema().to_arrow())
        batches = pa.RecordBatchReader.from_stream(table.scan(session_config=settings))
        tables = (pa.table(batch).select(schema.names).cast(schema) for batch in batches)
        yield next(tables, schema.empty_table())
        yield from tables
    except Exception as error:  # The engine's errors share no narrower base.
        raise UserError(f"{source} cannot be read as a Delta table: {error}") from error
