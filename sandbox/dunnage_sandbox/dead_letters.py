"""Retries the notices that the interruption function fails on, and then queues them."""

from dunnage.kube.transport import Json
from dunnage_sandbox.alarms import QUEUE, QUEUED, Alarms
from dunnage_sandbox.gates import Invocation
from dunnage_sandbox.world import World

RETRY_SECONDS = (60, 120)  # Lambda's waits before the retries that the stack asks for


class DeadLetters:
    """Lambda's retries of the interruption function, and the stack's dead-letter queue."""

    def __init__(self, world: World, alarms: Alarms) -> None:
        self.messages: list[Json] = []
        self._world, self._alarms = world, alarms
        world.lambdas.on_failure.append(self._retry)
        self._publish()

    def _retry(self, failed: Invocation) -> None:
        if failed.function != "interruption":
            return
        lambdas = self._world.lambdas
        attempts = sum(invocation.event is failed.event for invocation in lambdas.invocations)
        if attempts > len(RETRY_SECONDS):
            self.messages.append(failed.event)
        else:
            wait = RETRY_SECONDS[attempts - 1]
            self._world.clock.after(wait, lambda: lambdas.invoke(failed.function, failed.event))

    def _publish(self) -> None:
        self._alarms.put(QUEUE, QUEUED, len(self.messages))
        self._world.clock.after(60, self._publish)
