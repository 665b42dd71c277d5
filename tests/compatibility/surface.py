"""Lists what docs/reference.md calls public, one fact to a line, so an addition changes no line."""

import dataclasses
import importlib
import inspect
import re
from importlib.metadata import distribution

import typer

import memspan
import memspan.testing
from manual import table
from memspan import _settings, conventions
from memspan._instrument import entry_points, mapping
from memspan_collector import config
from memspan_collector.cli.app import app
from memspan_collector.diagnosis.stages import Stage
from memspan_collector.history import settings
from memspan_collector.history.facts import Evidence
from memspan_collector.history.lineage import Trust
from memspan_collector.history.memory import Change
from memspan_collector.ingest.receiver import http
from memspan_collector.ingest.receiver.access import Access
from memspan_collector.ingest.receiver.intake import Intake
from memspan_collector.rules import plugins
from memspan_collector.rules.catalogue import RULES
from memspan_collector.rules.rule import Severity
from pytest_memspan import plugin
from recording import ROOT

MODULES = ("memspan", "memspan.testing", "memspan_collector")
STANDINS = "memspan_collector.demo.standins"
MADE_BY_MEMSPAN = {"Turn", "Recording", "RecordedTurn", "Scene", "Inquiry"}
# The keys below these are data.
FREE_FORM = {"content", "metadata", "gaps"}


def surface(recording, turn, test_file):
    """`recording` holds the golden story, and `turn` is the one that loads a retired memory."""
    project = recording.project()
    return {
        *_names(),
        *_members(project, turn),
        *_commands(),
        *_json_keys(recording, turn, test_file),
        *_words(),
        *_named_in_source(),
        *(
            f"route {method} {route.path}"
            for route in http.application(
                Intake(project.dataset.storage), Access(None), bytes
            ).routes
            for method in route.methods
        ),
    }


def quoted(cell):
    return re.findall(r"`([^`]+)`", cell)


def _parameters(name, function):
    parameters = inspect.signature(function).parameters.values()
    needed = [p.name for p in parameters if p.default is p.empty and "*" not in str(p)]
    yield f"python {name} needs ({', '.join(needed)})"
    for place, p in enumerate(parameters, 1):
        yield f"python {name} takes {p.name}"
        if p.kind is p.POSITIONAL_OR_KEYWORD:
            yield f"python {name} takes {p.name} in place {place}"
        if isinstance(p.default, str | int | float | None) or p.default == ():
            yield f"python {name} takes {p.name}, by default {p.default!r}"


def _names():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            yield f"python {module.__name__}.{name}"
            value = getattr(module, name)
            is_class = isinstance(value, type)
            if is_class and issubclass(value, Exception):
                yield f"python {module.__name__}.{name} is an {value.__base__.__name__}"
            elif not (name in MADE_BY_MEMSPAN or (is_class and issubclass(value, str))):
                yield from _parameters(f"{module.__name__}.{name}", value)
    yield from (
        f"python memspan.Verb takes {field}" for field in mapping.VerbFields.__annotations__
    )
    yield from (f"fixture {name}" for name in vars(plugin) if name.startswith("memspan_"))


def _members(project, turn):
    replay, story = project.show(turn), project.memory("oak")
    scene, inquiry = project.dataset.queries().scene(turn)
    fact, finding = replay.loaded[0], replay.findings[0]
    evaluation = project.eval([{"turn": turn, "expected": "Oakland"}])
    with memspan.testing.record() as recorded:
        with memspan.turn("Hello") as live:
            pass
        samples = {
            "Turn": live,
            "Recording": recorded,
            "RecordedTurn": recorded.last,
            "Case": memspan.testing.Case("", "", None, None, []),
            "Project": project,
            "Turn summary": replay.turn,
            "Report": project.check(),
            "Turn report": project.report(turn),
            "Finding": finding,
            "Clue": finding.evidence[0],
            "Diagnosis": project.why(turn, "Oakland"),
            "Evaluation": evaluation,
            "Evaluated case": evaluation.cases[0],
            "Story": story,
            "Earned": story.earned,
            "Gate": story.earned.gates[0],
            "Root": story.roots[0],
            "Scene": scene,
            "Replay": replay,
            "Fact": fact,
            "Use": fact.use,
            "Hit": fact.use.hit,
            "Event": story.events[0],
            "State": fact.then,
            "Inquiry": inquiry,
        }
        lines = []
        for name, _, members in table("reference.md", "Object"):
            for member in quoted(members):
                value = getattr(samples[name], member)
                lines.append(f"python {name}.{member}")
                if inspect.ismethod(value):
                    lines += _parameters(f"{name}.{member}", value)
    return lines


def _commands():
    group = typer.main.get_command(app)
    for name, command in {"(any)": group, **group.commands}.items():
        needed = [p.opts[0] for p in command.params if p.required]
        yield f"command {name} needs ({', '.join(needed)})"
        for p in command.params:
            for option in (*p.opts, *p.secondary_opts):
                default = "" if p.default is None else f", by default {p.default}"
                yield f"command {name} takes {option}{default}"


def _json_keys(recording, turn, test_file):
    model = ("--call", f"{STANDINS}:model")
    for words in (
        ["turns"],
        *(["show", each["id"]] for each in recording.turns()),
        *(["memory", id_] for id_ in ("sf", "oak", "profile")),
        ["check"],
        ["why", turn, "--expect", "Oakland"],
        ["doctor"],
        ["branch", turn, "--repair", "1", "--name", "fix", *model],
        ["branch", turn],
        ["blame", turn, *model],
        ["test", str(test_file), "--agent", f"{STANDINS}:fixed"],
        ["import", str(recording.spool_files()[0])],
    ):
        yield from (f"json {words[0]} {path}" for path in _paths(recording.json(*words), ""))


def _paths(value, path):
    if isinstance(value, list):
        for item in value:
            yield from _paths(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            if key not in FREE_FORM:
                yield from _paths(item, f"{path}.{key}")


def _words():
    texts = [v for name, v in vars(conventions).items() if name.isupper() and isinstance(v, str)]
    tables = {"thresholds": settings.Thresholds, "suppress": settings.Suppression}
    kinds = {
        "attribute": [text for text in texts if "." in text],
        "operation": conventions.Kind,
        "role": conventions.Role,
        "presence": conventions.Presence,
        "relation": conventions.RELATIONS,
        "label": conventions.LABEL_FIELDS,
        "rule": [rule.id for rule in RULES],
        "stage": Stage,
        "change": Change,
        "trust": Trust,
        "severity": Severity,
        "evidence": Evidence,
        "policy": settings.Policy,
        "setting": [
            *_settings._KEYS,
            *(f"status.{standing}" for standing in config._STANDINGS),
            *(
                f"{name}.{f.name}"
                for name, kind in tables.items()
                for f in dataclasses.fields(kind)
            ),
        ],
        "group": [entry_points.GROUP, plugins.GROUP],
        "entry point": [
            f"{point.group} {point.name}"
            for point in distribution("memspan").entry_points
            if point.group != "memspan.testing"
        ],
    }
    return (f"{kind} {word}" for kind, words in kinds.items() for word in words)


def source(*folders):
    files = (file for folder in folders for file in (ROOT / folder).rglob("*.py"))
    return "".join(file.read_text("utf-8") for file in files)


def _named_in_source():
    """Documented names that are only strings in the code. Other tests show that they work."""
    viewer = source("viz")
    everything = viewer + source("sdk", "collector")
    for names, _ in table("reference.md", "Variable"):
        yield from (f"variable {name}" for name in quoted(names) if f'"{name}"' in everything)
    for query, opens in table("viewer.md", "Query"):
        names = re.findall(r"[?&](\w+)=", query)
        yield from (f"viewer ?{name}=" for name in names if f'"{name}"' in viewer)
        pages = quoted(opens) if "page" in names else []
        yield from (f"viewer ?page={page}" for page in pages if f'"{page}"' in viewer)
