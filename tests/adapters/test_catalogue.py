import pkgutil

from memspan import adapters
from memspan.adapters import catalogue


def test_every_adapter_module_is_listed():
    modules = {module.name for module in pkgutil.iter_modules(adapters.__path__)}
    public = {name for name in modules if not name.startswith("_")} - {"catalogue"}
    assert sorted(catalogue._MODULES) == sorted(public)
