"""`riskbook prepare`: convert a public cohort's source files to a tidy table and a study file."""

from pathlib import Path

from riskbook.cli.new_files import format_shell_command, write_new_files
from riskbook.config.study import read_study_keys
from riskbook.datasets.public import PUBLIC_DATASETS
from riskbook.errors import UserError
from riskbook.resources import get_resource_directory
from riskbook.text import pluralize_noun
from riskbook.yaml_writer import format_yaml


def prepare_public_cohort(cohort_name: str, source_paths: list[Path], output_directory: Path) -> None:
    """Write the table and study file of `cohort_name`. `source_paths` lists its files, or their one directory."""
    dataset = PUBLIC_DATASETS[cohort_name]
    study_path = get_resource_directory("data") / "public" / f"{dataset.name}.yaml"
    citation = read_study_keys(study_path)["reporting"]["data_source"]
    usage = f"prepare {cohort_name} needs {' and '.join(dataset.files) or 'no file'}. {citation}"
    if len(source_paths) == 1 and source_paths[0].is_dir():
        source_paths = [path for name in dataset.files if (path := source_paths[0] / name).exists()]
    if len(source_paths) != len(dataset.files):
        raise UserError(usage)
    try:
        table, flow = dataset.prepare(*source_paths)
    except UserError as error:
        # Replace the error's fixes, which refer to a study file.
        raise (UserError(error.cause, usage) if source_paths else error) from None

    flow_yaml = "".join(f"  {format_yaml(step)}: {row_count}\n" for step, row_count in flow.items())
    study_yaml = study_path.read_text(encoding="utf-8") + (flow_yaml and f"before_the_table:\n{flow_yaml}")
    # convert_dtypes writes integers without `.0`, even in columns with missing values.
    csv_text, data_path = (
        table.convert_dtypes().to_csv(index=False, lineterminator="\n"),
        output_directory / f"{dataset.name}.csv",
    )
    write_new_files({data_path: csv_text, output_directory / study_path.name: study_yaml})
    print(f"Wrote {pluralize_noun(len(table), 'row')} to {data_path}. Please cite the source. {citation}")
    print(f"Next: {format_shell_command('run', output_directory / study_path.name)}")
