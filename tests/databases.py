"""Databases for tests: a PostgreSQL server on loopback, and plain SQL to either kind."""

import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import psycopg

PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
PASSWORD = "hun@ter 2/?#"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def postgres_server():
    """The port of a new server, whose user `ann` has `PASSWORD`."""
    with tempfile.TemporaryDirectory() as folder:
        owner = {"user": "postgres"} if os.getuid() == 0 else {}
        if owner:
            shutil.chown(folder, "postgres")
        Path(folder, "password").write_text(PASSWORD)

        def run(program, *words):
            command = [PROGRAMS / program, "-D", "db", *words]
            subprocess.run(command, check=True, capture_output=True, cwd=folder, **owner)

        run("initdb", "--no-sync", "-U", "ann", "--pwfile", "password", "-A", "md5", "-E", "UTF8")
        port = free_port()
        run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F -c timezone=UTC")
        try:
            yield port
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@dataclass
class Postgres:
    port: int
    name: str = "postgres"

    @property
    def url(self):
        return f"postgresql://ann:{PASSWORD}@127.0.0.1:{self.port}/{self.name}"

    def new_database(self):
        name = f"shop{uuid4().hex[:8]}"
        self.run(f"create database {name}")
        return Postgres(self.port, name)

    def connect(self):
        place = {"host": "127.0.0.1", "port": self.port, "dbname": self.name}
        return psycopg.connect(user="ann", password=PASSWORD, autocommit=True, **place)

    def run(self, sql):
        with self.connect() as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def insert(self, table, rows):
        with self.connect() as connection, connection.cursor().copy(f"copy {table} from stdin") as copy:
            for row in rows:
                copy.write_row(row)

    def tables(self):
        return sorted(
            name for (name,) in self.run("select tablename from pg_tables where schemaname = 'public'")
        )


@dataclass
class SQLite:
    path: Path

    @property
    def url(self):
        return f"sqlite:///{self.path}"

    def run(self, sql):
        with closing(sqlite3.connect(self.path)) as connection, connection:
            return connection.execute(sql).fetchall()

    def insert(self, table, rows):
        with closing(sqlite3.connect(self.path)) as connection, connection:
            for row in rows:
                connection.execute(f"insert into {table} values ({','.join('?' * len(row))})", row)

    def tables(self):
        return sorted(name for (name,) in self.run("select name from sqlite_master where type = 'table'"))
