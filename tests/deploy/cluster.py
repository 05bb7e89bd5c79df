"""A real control plane. Without the nodes of `tests/nodes`, its Pods stay Pending."""

import json
import os
import secrets
import ssl
from contextlib import contextmanager
from urllib.request import Request, urlopen

import trustme

from loadtest.processes import HOST, free_ports, start
from tests.deploy.programs import once_up, run

SERVICES = "10.0.0.0/24"


class Cluster:
    def __init__(self, folder, host, port):
        self.folder = folder
        self._url, self._token = f"https://{host}:{port}", secrets.token_hex()
        authority = trustme.CA()
        certificate = authority.issue_cert(host)
        authority.cert_pem.write_to_path(folder / "ca.crt")
        certificate.cert_chain_pems[0].write_to_path(folder / "tls.crt")
        certificate.private_key_pem.write_to_path(folder / "tls.key")
        (folder / "tokens").write_text(f"{self._token},admin,admin,system:masters\n")
        server = {"server": self._url, "certificate-authority": "ca.crt"}
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": self._token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (folder / "kubeconfig").write_text(json.dumps(config))
        self._tls = ssl.create_default_context(cafile=folder / "ca.crt")
        # HELM_KUBEAPISERVER and its like would outrank the kubeconfig.
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("HELM_")}
        self.env = inherited | {
            "KUBECONFIG": str(folder / "kubeconfig"),
            "KUBECACHEDIR": str(folder / "cache"),
        }

    def call(self, path, body=None, method=None):
        """By default a GET, or with a body a POST."""
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        data = body and json.dumps(body).encode()
        request = Request(self._url + path, data, headers, method=method)
        with urlopen(request, context=self._tls, timeout=30) as response:
            return json.load(response)

    def kubectl(self, *arguments, **options):
        return run("kubectl", *arguments, env=self.env, **options)


@contextmanager
def control_plane(folder, host=HOST, controllers="deployment,replicaset,serviceaccount"):
    api, clients, peers = free_ports(3)
    cluster = Cluster(folder, host, api)
    etcd = [
        "etcd",
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls=http://127.0.0.1:{clients}",
        f"--advertise-client-urls=http://127.0.0.1:{clients}",
        f"--listen-peer-urls=http://127.0.0.1:{peers}",
    ]
    api_server = [
        "kube-apiserver",
        f"--etcd-servers=http://127.0.0.1:{clients}",
        f"--secure-port={api}",
        f"--bind-address={host}",
        f"--advertise-address={host}",
        "--kubelet-preferred-address-types=InternalIP",
        "--endpoint-reconciler-type=none",
        f"--service-cluster-ip-range={SERVICES}",
        "--authorization-mode=RBAC",
        f"--token-auth-file={folder}/tokens",
        f"--tls-cert-file={folder}/tls.crt",
        f"--tls-private-key-file={folder}/tls.key",
        "--service-account-issuer=https://127.0.0.1",
        f"--service-account-key-file={folder}/tls.key",
        f"--service-account-signing-key-file={folder}/tls.key",
    ]
    client = f"--kubeconfig={folder}/kubeconfig", "--secure-port=0", "--leader-elect=false"
    manager = "kube-controller-manager", f"--controllers={controllers}", *client
    with start(etcd), start(api_server) as process:
        once_up(process, lambda: cluster.call("/api/v1/namespaces/default/services/kubernetes"))
        with start(manager), start(["kube-scheduler", *client]):
            yield cluster
