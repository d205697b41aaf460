"""Makes the models, races them and reports. Engines and arrays stay out of this process."""

import sys
from pathlib import Path

from bench.cases import make_missing
from bench.chart import as_chart
from bench.machine import describe_machine
from bench.options import parse_options
from bench.race import race
from bench.report import as_json, as_markdown, escaped
from bench.tensorflow_plugin import race_plugin


def write_whole(path: Path, text: str) -> None:
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(text + "\n")
    partial.replace(path)


def main() -> int:
    options = parse_options()
    make_missing(options.cases)
    if options.prepare_only:
        return 0 if all(case.model.exists() for case in options.cases) else 1
    settings = options.settings
    if not options.cases:
        return 0 if race_plugin(settings.threads, settings.rounds * settings.seconds) else 1
    machine = describe_machine()
    results = []
    for number, case in enumerate(options.cases, 1):
        print(f"[{number}/{len(options.cases)}] {escaped(case.name)}", file=sys.stderr)
        results.append(race(case, options.settings))
    print(as_markdown(results, options.settings, machine))
    if options.json:
        write_whole(options.json, as_json(results, options.settings, machine))
    if options.chart:
        write_whole(options.chart, as_chart(results, options.settings.threads))
    is_right = all(result.passed() for result in results)
    if options.races_plugin:
        print()
        is_right &= race_plugin(settings.threads, settings.rounds * settings.seconds)
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
