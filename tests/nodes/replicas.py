"""A release whose Pods run."""

from contextlib import contextmanager
from dataclasses import dataclass

from glyphgate_client import Client
from loadtest.processes import Metrics
from tests.deploy.release import Release
from tests.support.serving import eventually

PORT = 50051
PATIENCE = 900
"""Seconds. A server starts about fifty times slower in the emulator."""


def in_time(probe):
    return eventually(probe, PATIENCE, pause=2)


@dataclass(frozen=True)
class Pod:
    name: str
    node: str
    host: str
    image: str
    restarts: int

    def client(self, **options):
        return Client(f"{self.host}:{PORT}", **options)

    def metrics(self):
        return Metrics.read(self.host, 9090, timeout=60)


class RunningRelease(Release):
    def client(self, service="glyphgate-headless", **options):
        """As the client's README has it."""
        return Client(f"{service}.{self.namespace}.svc:{PORT}", **options)

    def settled(self):
        """The two Pods, once the rollout is over and every other Pod has gone."""
        self.kubectl("rollout", "status", "deployment/glyphgate", timeout=PATIENCE)
        return in_time(self._two_ready)

    def _two_ready(self):
        pods = self.read("pods?labelSelector=app.kubernetes.io/component%3Dserver")["items"]
        ready = [
            Pod(
                pod["metadata"]["name"],
                pod["spec"]["nodeName"],
                pod["status"]["podIP"],
                pod["spec"]["containers"][0]["image"],
                server["restartCount"],
            )
            for pod in pods
            for server in pod["status"].get("containerStatuses", [])
            if server["ready"] and "deletionTimestamp" not in pod["metadata"]
        ]
        return ready if len(ready) == len(pods) == 2 else None


@contextmanager
def running_release(cluster):
    release = RunningRelease(cluster)
    try:
        yield release
    finally:
        # pytest shows these beside a failure.
        print(release.kubectl("get", "events"))
        for pod in release.kubectl("get", "pods", "--output=name").split():
            print(pod, release.kubectl("logs", pod, "--tail=20", "--ignore-errors"), sep="\n")
        release.kubectl("delete", "namespace", release.namespace, timeout=PATIENCE)
