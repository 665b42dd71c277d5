from memspan_collector.cli import models, options, terminal
from memspan_collector.errors import MemspanError
from memspan_collector.presentation import messages, whatif_json
from memspan_collector.whatif.blame import Blame
from memspan_collector.whatif.original_turn import OriginalTurn


def blame(
    location: options.Location,
    model_options: models.ModelOptions,
    turn: options.Turn,
    json: options.Json = False,
) -> None:
    """Ask a model again without each loaded memory, to find those that decide the answer."""
    if not model_options.is_given:
        raise MemspanError("Name a model: --base-url and --model, or --call.")
    original = OriginalTurn.load(location.open().queries(), turn, call=model_options.at_call)
    result = Blame(original, model_options.repeats, model_options.expect)
    if result.removals:
        model_options.run(result.experiment)
    if json:
        terminal.print_json(whatif_json.blame_as_json(result))
    elif not result.removals:
        terminal.say(*result.verdict)
    elif result.experiment.calls_made:
        _print(result)
    if result.experiment.failure:
        raise MemspanError(result.experiment.failure)


def _print(result: Blame) -> None:
    experiment, original = result.experiment, result.original
    table = terminal.table("Left out", "Simulated answer", "Changed")
    table.columns[2].no_wrap = True
    table.add_row("nothing", models.answers(experiment, experiment.control), "")
    for memories, run, changed in result.removals:
        if len(memories) == 1:
            without = terminal.plain(f"{original.named(memories[0])}\n")
        else:
            without = terminal.plain(f"a family of {len(memories)}\n")
        without.append(terminal.plain(", ".join(memories), "dim"))
        verdict = terminal.plain(messages.yes_no(changed), "bold" if changed else "")
        table.add_row(without, models.answers(experiment, run), verdict)
    terminal.say(
        terminal.fields(
            ("Turn", original.turn.id),
            ("Question", original.turn.input),
            ("Recorded", models.recorded(original)),
        ),
        "",
        *models.warnings(experiment),
        *models.which_call(original),
        "",
        table,
        "",
        *(terminal.plain(line, "bold") for line in result.verdict),
    )
