"""From PostgreSQL to PostgreSQL: peak memory as the table grows, and what a killed run leaves.

Run `python -m benchmarks.databases [ROWS]`. It starts a server of its own on loopback.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.files import _PREDICT
from benchmarks.harness import print_table
from labelweave import LLSF, read_dataset
from labelweave.data.model import fit_model
from labelweave.data.model_file import save_model
from tests.databases import Postgres, postgres_server

_MADE_UP_ROWS = """
    create table {name} as
    select id, amount, age, (array['email', 'chat', 'phone'])[1 + id % 3] as channel,
        array_remove(array[case when amount > 50 then 'billing' end, case when age > .8 then 'old' end], null)
        as tags
    from (
        select id, round(100 * random()::numeric, 2) as amount, random() as age
        from generate_series(1, {count}) as id
    ) as made_up;
    alter table {name} add primary key (id)
"""
_PUBLISHING = "select 1 from pg_stat_activity where state = 'active' and query like 'INSERT INTO%'"


class Trial:
    def __init__(self, database: Postgres, model: Path) -> None:
        self.database, self.model = database, model

    def start(self, source: str, out: str) -> subprocess.Popen[str]:
        urls = [f"{self.database.url}?table={name}" for name in (source, out)]
        command = [sys.executable, "-c", _PREDICT, str(self.model), *urls]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    def finish(self, what: str, source: str, out: str) -> list[str]:
        """Runs `predict` to its end, and returns a line of the results."""
        job = self.start(source, out)
        printed, _ = job.communicate()
        assert job.returncode == 0
        ((missing, doubled),) = self.database.run(
            f"select (select count(*) from {source} s where not exists (select from {out} where id = s.id)),"
            f"(select count(*) - count(distinct id) from {out})"
        )
        return [what, f"{int(printed.split()[-1]) / 1024:.0f} MB", str(missing), str(doubled)]

    def kill(self, source: str, out: str, is_due: Callable[[], object]) -> None:
        job = self.start(source, out)
        while job.poll() is None and not is_due():
            time.sleep(0.02)
        job.kill()
        assert job.wait() < 0, "The run ended before it could be killed. Use more rows."
        assert out not in self.database.tables()


def measure(trial: Trial, count: int) -> list[list[str]]:
    lines = [trial.finish(f"{count // 10:,} rows", "few", "few_tags")]
    started = time.monotonic()
    lines.append(trial.finish(f"{count:,} rows", "many", "many_tags"))
    halfway = time.monotonic() + (time.monotonic() - started) / 2
    trial.kill("many", "resumed", lambda: time.monotonic() > halfway)
    trial.kill("many", "resumed", lambda: trial.database.run(_PUBLISHING))
    lines.append(trial.finish("The same, after a kill halfway and one in the last insert", "many", "resumed"))
    lines.append(trial.finish("The same again, with no new row", "many", "resumed"))
    return lines


def main(count: int = 1_000_000) -> None:
    with postgres_server() as port, tempfile.TemporaryDirectory() as folder:
        database, model = Postgres(port), Path(folder) / "model"
        for name, rows in (("training", 5000), ("few", count // 10), ("many", count)):
            database.run(_MADE_UP_ROWS.format(name=name, count=rows))
        save_model(fit_model(read_dataset(f"{database.url}?table=training", "tags"), LLSF()), model)
        print_table(["Run", "Peak memory", "Missing", "Doubled"], measure(Trial(database, model), count))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
