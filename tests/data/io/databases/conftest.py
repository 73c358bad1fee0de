import pytest

from tests.databases import PROGRAMS, Postgres, SQLite, postgres_server


@pytest.fixture(scope="session")
def postgres_port():
    if PROGRAMS is None:
        pytest.skip("PostgreSQL is not installed")
    with postgres_server() as port:
        yield port


@pytest.fixture
def postgres(postgres_port):
    return Postgres(postgres_port).new_database()


@pytest.fixture
def sqlite(tmp_path):
    return SQLite(tmp_path / "my shop.db")


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def database(request):
    return request.getfixturevalue(request.param)
