"""What was renamed in the `dunnage` command since the release."""

NAMES = {
    "dunnage_cli.commands.explain:Report": "dunnage_cli.explain.report:ExplainReport",
    "dunnage_cli.commands.explain:Verdict": "dunnage_cli.explain.report:Verdict",
    "dunnage_cli.commands.status:Report": "dunnage_cli.status.report:StatusReport",
    "dunnage_cli.commands.status:troubles": "dunnage_cli.status.problems:troubles",
    "dunnage_cli.inputs.catalogs:names_of_all_types": (
        "dunnage.controllers.config_checks:names_of_all_types"
    ),
}
