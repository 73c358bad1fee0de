"""The `describe` command."""

import json
from collections.abc import Iterator
from typing import Any

import click

from labelweave.cli.data_options import data_options
from labelweave.cli.shared import print_json, trust_option
from labelweave.data.options import DataOptions

_MOST_LABELS = 30
_MOST_LEAKS = 10


@click.command()
@click.argument("data", metavar="DATA|MODEL")
@data_options
@trust_option
@click.option("--json", "as_json", is_flag=True, help="Print every fact as JSON.")
def describe(data: str, options: DataOptions, trust: tuple[str, ...], as_json: bool) -> None:
    """Show how DATA is read and what looks wrong, or how a MODEL was trained and how good it is."""
    from labelweave.report.model_card import is_model_file

    if is_model_file(data):
        _describe_model(data, trust, as_json)
    else:
        _describe_data(data, options, as_json)


def _describe_model(path: str, trust: tuple[str, ...], as_json: bool) -> None:
    from labelweave.data.model_file import load_model
    from labelweave.report.model_card import card_sections, model_facts

    model = load_model(path, trust)
    if as_json:
        print_json(model_facts(model))
        return
    click.echo(f"Method: {model.summary['method']}")
    _print_sections(card_sections(model))


def _describe_data(data: str, options: DataOptions, as_json: bool) -> None:
    from labelweave.data.dataset import read_dataset
    from labelweave.data.description import describe as gather_facts

    dataset = read_dataset(data, options=options, require_labels=False)
    facts = gather_facts(dataset)
    if as_json:
        click.echo(json.dumps(facts, indent=2))
        return
    click.echo("{name}: {rows:,} rows, {features:,} feature columns, {labels:,} labels".format(**facts))
    sections = {"Columns": dataset.describe_columns()}
    if facts["labels"]:
        sections |= {"Labels": list(_label_lines(facts)), "Labels that go together": list(_pair_lines(facts))}
    sections |= {"Worth a look": list(_warning_lines(facts)), "Notes": facts["notes"]}
    _print_sections(sections)


def _print_sections(sections: dict[str, list[str]]) -> None:
    for title, lines in sections.items():
        if lines:
            click.echo(f"\n{title}\n" + "\n".join(f"  {_printable(line)}" for line in lines))


def _label_lines(facts: dict[str, Any]) -> Iterator[str]:
    yield "cardinality {cardinality:.3f} labels a row, density {density:.3f}".format(**facts)
    yield "{labelsets:,} different labelsets, {rows_without_labels:,} rows with no label".format(**facts)
    if facts["mean_imbalance_ratio"] is not None:
        yield "imbalance ratio: mean {mean_imbalance_ratio:.2f}, most {max_imbalance_ratio:.2f}".format(
            **facts
        )
    commonest = sorted(facts["label_counts"].items(), key=lambda item: -item[1])
    yield f"{'rows':>9} {'share':>7} {'imbalance':>10}  label"
    for name, count in commonest[:_MOST_LABELS]:
        ratio = facts["imbalance_ratios"][name]
        yield f"{count:>9,} {count / facts['rows']:>7.1%} {f'{ratio:.1f}' if ratio else '-':>10}  {name}"
    if len(commonest) > _MOST_LABELS:
        yield f"and {len(commonest) - _MOST_LABELS:,} rarer ones, which --json lists"


def _pair_lines(facts: dict[str, Any]) -> Iterator[str]:
    for pair in facts["together"]:
        yield f"{' + '.join(pair['labels'])}: {pair['rows']:,} rows, correlation {pair['correlation']:.2f}"


def _warning_lines(facts: dict[str, Any]) -> Iterator[str]:
    from labelweave.data.description import RARE_BELOW
    from labelweave.data.safeguards.leaks import Leak
    from labelweave.data.schema.names import listing

    if leaks := facts.get("leaks"):
        for leak in leaks[:_MOST_LEAKS]:
            yield f"possible leak: {Leak(**leak)}"
        yield f"({len(leaks):,} in all. Use --ignore on any that is not known before a row is tagged.)"
    if rare := facts.get("rare_labels"):
        yield f"rare labels, on under {RARE_BELOW} rows: {listing(rare)}"
    if empty := facts.get("empty_labels"):
        yield f"empty labels, on no row: {listing(empty)}"
    if facts["duplicate_rows"]:
        yield "duplicate rows: {duplicate_rows:,}, {duplicates_with_other_labels:,} with other labels".format(
            **facts
        )
    for column in [column for column in facts["columns"] if column["missing"]][:_MOST_LABELS]:
        yield f"{column['name']!r} is missing in {column['missing'] / facts['rows']:.1%} of the rows"


def _printable(line: str) -> str:
    """A name from the file must not send control codes to the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in line)
