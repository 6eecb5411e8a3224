"""What was renamed in the sandbox and the demo since the release."""

_RELEASED, _DEMO = "dunnage_cli.demo", "dunnage_sandbox.demo"

MODULES = {f"{_RELEASED}.stage": f"{_DEMO}.runner", f"{_RELEASED}.story": f"{_DEMO}.builtin"}
NAMES = {
    f"{_RELEASED}.stage:Stage": f"{_DEMO}.runner:DemoRunner",
    f"{_RELEASED}.story:tell": f"{_DEMO}.builtin:run",
    f"{_RELEASED}.own_files:tell": f"{_DEMO}.own_files:run",
    f"{_RELEASED}.screens:standing": f"{_DEMO}.screens:status",
    f"{_RELEASED}.screens:survivors": f"{_DEMO}.screens:remaining_nodes",
}
MEMBERS = {
    f"{_DEMO}.runner:DemoRunner": {
        "play": "run_step",
        "wind_down": "delete_workloads",
        "sum_up": "show_summary",
    }
}
ARGUMENTS = {"thing": ("api_object",)}
