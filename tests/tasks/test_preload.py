from importlib.util import find_spec

from labelweave.tasks import preload


def test_the_modules_to_preload_exist():
    assert [module for module in preload._MODULES if find_spec(module) is None] == []
