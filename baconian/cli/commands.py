"""What each command does. Their docstrings are their help."""

import functools
import json
import re
import sys
import textwrap
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from baconian.common.error import FaultyEnvError
from baconian.common.quiet import STDERR, STDOUT, import_tensorflow_quietly, redirected
from baconian.common.score import return_as_text
from baconian.common.shell import printable
from baconian.config.registry import algorithm_names
from baconian.config.spec import resolve_spec, template_of
from baconian.config.template import Template, load_template
from baconian.config.values import describe
from baconian.core.data_set import can_be_reviewed
from baconian.core.run_folder import RunFolder, unused_folder


def check(arguments: Namespace) -> None:
    """Play an environment at random, and say what would harm training."""
    from baconian import checking

    with redirected(STDOUT, STDERR):  # An environment may print.
        report = checking.check(arguments.env, dict(arguments.set), quiet=True)
    print(report)
    if not report.ok:
        raise FaultyEnvError(f"{report.name} must be mended before training.")


def train(arguments: Namespace) -> None:
    """Train an agent and write a run folder."""
    settings = dict(arguments.set)
    choices = (arguments.spec, arguments.env, arguments.steps, arguments.seed)
    if arguments.spec.lower() not in algorithm_names():
        import_tensorflow_quietly()  # before a user's class does it noisily
    # Otherwise this comes before the slow import, so that a slip is reported at once.
    spec = resolve_spec(*choices, settings, has_weights=arguments.init_from is not None)
    import_tensorflow_quietly()
    from baconian.experiment import api

    name = re.sub(r"[^\w.-]+", "-", f"{spec.algorithm}-{spec.env or 'data'}-seed{spec.seed}")
    out = arguments.out or str(unused_folder(Path("runs", name)))
    api.train(
        *choices,
        out,
        settings,
        eval_env=arguments.eval_env,
        init_from=arguments.init_from,
        track=arguments.track,
        device=arguments.device,
        quiet=arguments.quiet,
    ).close()
    _say_finished(out, arguments.quiet)


def resume(arguments: Namespace) -> None:
    """Carry a run on from its latest checkpoint."""
    import_tensorflow_quietly()
    from baconian.experiment import api

    run, quiet = arguments.run, arguments.quiet
    given = {"env": arguments.env, "eval_env": arguments.eval_env, "track": arguments.track}
    places = {"device": arguments.device, "ray": arguments.ray}
    api.resume(run, arguments.steps, **given, **places, quiet=quiet).close()
    _say_finished(run, quiet)


def evaluate(arguments: Namespace) -> None:
    """Play episodes with a saved agent and report the returns and the metrics."""
    viewing = {"render": arguments.render, "video": arguments.video}
    _play(arguments, lambda agent: functools.partial(agent.evaluate, **viewing))


def record(arguments: Namespace) -> None:
    """Play episodes with a saved agent and write them to a .npz file."""
    _play(arguments, lambda agent: functools.partial(agent.record, arguments.file))


def export(arguments: Namespace) -> None:
    """Write a saved agent's policy as a SavedModel, an ONNX file or a LiteRT file."""
    import_tensorflow_quietly()
    from baconian.experiment import export

    export(arguments.run, arguments.out, arguments.checkpoint, arguments.format, env=arguments.env)
    print(f"Wrote {arguments.out}", file=sys.stderr)


def list_(arguments: Namespace) -> None:
    """List the algorithms, or one algorithm's settings."""
    if arguments.algorithm is None:
        for name in algorithm_names():
            print(f"{name:<12} {load_template(name).description}")
        return
    if ":" in arguments.algorithm:
        import_tensorflow_quietly()
    template = template_of(arguments.algorithm)
    for section in (template, load_template("run")):
        _print_settings(section)
    if template.sized_keys:
        print(f"A run sizes {', '.join(sorted(template.sized_keys))} by its task.")
    if template.tuned:
        print(f"Tuned settings exist for {', '.join(template.tuned)}.")


def _play(arguments: Namespace, method_of: Callable[[Any], Any]) -> None:
    import_tensorflow_quietly()
    from baconian.experiment import api

    with (
        redirected(STDOUT, STDERR),  # An environment may print, and our result must stand alone.
        api.load(arguments.run, arguments.checkpoint, device=arguments.device) as agent,
    ):
        greedy = not arguments.stochastic
        result = method_of(agent)(arguments.episodes, arguments.seed, greedy, arguments.env)
    if arguments.json:
        print(json.dumps(result.to_json()))
    else:
        cut = f", {result.cut_episodes} of them cut short" if result.cut_episodes else ""
        print(
            f"Return {return_as_text(result.mean_return)} +/- {return_as_text(result.std_return)} "
            f"over {len(result.returns)} episodes{cut}, at step {result.step}."
        )
        for name, mean in result.metrics.items():
            print(f"  {printable(name)}: {mean:.6g}")


def _print_settings(template: Template) -> None:
    print(f"{template.description}\n")
    for key, schema in template.settings.items():
        print(f"  {key} = {json.dumps(schema['default'])}")
        help_text = f"{schema.get('description', '')} Takes {describe(schema)}."
        print(textwrap.indent(textwrap.fill(help_text.strip(), 74), " " * 6))
    print()


def _say_finished(out: str, quiet: bool) -> None:
    if quiet:
        return
    folder = RunFolder(out)
    spec = folder.read_spec()
    if spec.env is None and can_be_reviewed(spec.config):
        advice = f"To export: {folder.command('export')} policy.onnx --format onnx"
    else:
        advice = f"To evaluate: {folder.command('evaluate')}{'' if spec.env else ' --env ID'}"
    print(f"Done. {advice}", file=sys.stderr)
