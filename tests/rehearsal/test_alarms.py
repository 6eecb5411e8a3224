"""The sandbox's alarms and retries are those of template.yaml."""

import pytest

from dunnage_sandbox.alarms import ALARMS, QUEUE, Alarm, Alarms
from dunnage_sandbox.dead_letters import RETRY_SECONDS
from dunnage_sandbox.world import World
from tests.stack.stacks import Stack


def as_written(alarm):
    dimensions = {dimension["Name"]: dimension["Value"] for dimension in alarm["Dimensions"]}
    return Alarm(
        metric=alarm["MetricName"],
        periods=alarm["EvaluationPeriods"],
        threshold=alarm["Threshold"],
        service=QUEUE if alarm["Namespace"] == "AWS/SQS" else dimensions["service"],
        statistic=alarm["Statistic"],
        comparison=alarm["ComparisonOperator"],
        period=alarm["Period"],
        datapoints=alarm.get("DatapointsToAlarm"),
        missing=alarm["TreatMissingData"],
    )


def test_the_alarms_and_the_retries_are_the_templates():
    stack = Stack()
    written = stack.of_type("AWS::CloudWatch::Alarm").items()

    assert {name.removesuffix("Alarm"): as_written(alarm) for name, alarm in written} == ALARMS
    retries = stack.function("interruption")["EventInvokeConfig"]["MaximumRetryAttempts"]
    assert len(RETRY_SECONDS) == retries


@pytest.mark.parametrize(
    ("name", "values", "states"),
    [
        ("OpenBreaker", "1011-11", "...A..A"),
        ("NoPass", "-----0----1", ".........A."),
        ("DeliveryFailed", "01" + "0" * 20, "." + "A" * 20 + "."),
        ("DeadLetters", "-1--0-", ".AAA.."),
    ],
)
def test_an_alarm_follows_its_metric_minute_by_minute(name, values, states):
    world = World(watcher=False)
    world.lambdas.throttled.add("reconciler")
    alarms, seen = Alarms(world), ""
    world.lambdas.on_line.clear()
    for value in values:
        if value != "-":
            alarms.put(ALARMS[name].service, ALARMS[name].metric, int(value))
        world.run(60)
        seen += "A" if name in alarms.raised else "."
    assert seen == states
