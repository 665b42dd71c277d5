import pkgutil

from memspan import adapters
from memspan.adapters import catalogue


def test_every_adapter_module_is_listed():
    modules = {module.name for module in pkgutil.iter_modules(adapters.__path__)}
    public = {name for name in modules if not name.startswith("_")} - {"catalogue"}
    assert sorted(catalogue.PACKAGES) == sorted(public)


def test_each_adapter_is_listed_with_the_package_that_holds_its_targets():
    for name, package in catalogue.PACKAGES.items():
        modules = [target.module for target in catalogue.named(name).targets]
        elsewhere = [module for module in modules if not module.startswith(f"{package}.")]
        assert elsewhere == (["langchain_core.runnables.base"] if name == "langmem" else [])
