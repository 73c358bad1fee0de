"""fastText's text: a row on each line, whose words that start with `__label__` are its labels."""

import json
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from labelweave.data.io.files import Location, display_name
from labelweave.data.io.streams import open_text, share_read
from labelweave.data.io.table import BLOCK_CHARACTERS, Request, Table
from labelweave.data.schema.cells import TEXT

_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")


def read(location: Location, request: Request) -> Iterator[Table]:
    source, first = display_name(location), 1
    with open_text(location, request.options.encoding, request.usual.get("encoding")) as stream:
        while (lines := stream.readlines(BLOCK_CHARACTERS // 4)) or first == 1:
            rows = {
                n: line for n, line in enumerate(lines, first) if request.keeps_blank_rows or line.strip()
            }
            labels = [json.dumps(_LABEL.findall(line), ensure_ascii=False) for line in rows.values()]
            texts = [_LABEL.sub("", line).strip() for line in rows.values()]
            yield Table(
                source,
                ["labels", "text"],
                np.array(list(rows), dtype=int),
                {0: pa.array(labels, TEXT), 1: pa.array(texts, TEXT)},
                label_columns=["labels"],
                style={"encoding": stream.encoding},
                share_read=share_read(stream),
            )
            first += max(1, len(lines))
