"""The plug-in that `opentelemetry-instrument` loads."""

from collections.abc import Collection

from memspan import _lifecycle


class Instrumentor:
    """Has the methods of OpenTelemetry's `BaseInstrumentor`, without needing its package."""

    def instrumentation_dependencies(self) -> Collection[str]:
        return ()

    def instrument(self, **options: object) -> None:
        _lifecycle.init()

    def uninstrument(self, **options: object) -> None:
        _lifecycle.shutdown()
