import uuid

from tests.deploy.chart import CHART, helm
from tests.deploy.programs import run
from tests.support.serving import eventually


class Release:
    """The chart, in a new namespace that enforces the `restricted` standard."""

    def __init__(self, cluster):
        self._cluster, self.namespace = cluster, uuid.uuid4().hex
        self._path = f"namespaces/{self.namespace}"
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        cluster.call("/api/v1/namespaces", {"metadata": {"name": self.namespace, "labels": labels}})
        eventually(lambda: self.read("serviceaccounts")["items"])

    def apply(self, values, *flags, chart=CHART):
        arguments = (
            "upgrade",
            "--install",
            "glyphgate",
            chart,
            "--namespace",
            self.namespace,
            *flags,
        )
        helm(*arguments, values=values, env=self._cluster.env)

    def helm(self, command, *flags, **options):
        arguments = command, "glyphgate", "--namespace", self.namespace, *flags
        return run("helm", *arguments, env=self._cluster.env, **options)

    def kubectl(self, *arguments, **options):
        return self._cluster.kubectl("--namespace", self.namespace, *arguments, **options)

    def read(self, resource, api="api/v1"):
        return self._cluster.call(f"/{api}/{self._path}/{resource}")

    def template(self):
        return self.read("deployments/glyphgate", "apis/apps/v1")["spec"]["template"]

    def replicas(self):
        return self.read("deployments/glyphgate", "apis/apps/v1")["spec"]["replicas"]

    def scale(self, replicas):
        """As the autoscaler does."""
        scale = {"metadata": {"name": "glyphgate"}, "spec": {"replicas": replicas}}
        self._cluster.call(f"/apis/apps/v1/{self._path}/deployments/glyphgate/scale", scale, "PUT")

    def images(self):
        return {pod["spec"]["containers"][0]["image"] for pod in self.read("pods")["items"]}

    def revisions(self):
        images = {}
        for found in self.read("replicasets", "apis/apps/v1")["items"]:
            revision = found["metadata"]["annotations"]["deployment.kubernetes.io/revision"]
            images[revision] = found["spec"]["template"]["spec"]["containers"][0]["image"]
        return images

    def admit(self, pod):
        metadata = pod["metadata"] | {"namespace": self.namespace}
        return self._cluster.call(f"/api/v1/{self._path}/pods", pod | {"metadata": metadata})
