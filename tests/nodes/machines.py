"""Nodes with a real kernel, kubelet, containerd and kube-proxy, each in an emulator."""

import shutil
import socket
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from loadtest.processes import start
from tests.deploy.cluster import SERVICES
from tests.deploy.programs import run

GATEWAY = "192.168.77.1"
"""This side of the nodes' network, with the control plane, DNS, PostgreSQL and the clients."""


class Node:
    def __init__(self, number, folder):
        self.name, self._folder = f"node{number}", folder
        self.address, self.pods = f"192.168.77.{number + 1}", f"10.1.{number}.0/24"
        self._number, self._running = number, ExitStack()

    def start(self):
        """From a clean disk: the nodes share one, and each keeps its changes apart."""
        boot = "root=/dev/vda rw init=/init.sh console=ttyS0 quiet net.ifnames=0 mitigations=off"
        boot += f" NUMBER={self._number} ADDRESS={self.address} GATEWAY={GATEWAY} PODS={self.pods}"
        link = f"ifname={self.name},mac=52:54:00:00:00:{self._number:02x}"
        options = {
            "-accel": "tcg,thread=multi",
            # Under QEMU 7.2, newer processors compute wrong results.
            "-cpu": "Westmere",
            "-smp": "2",
            "-m": "6G",
            "-kernel": self._folder / "node/vmlinuz",
            "-initrd": self._folder / "node/initrd.img",
            "-append": boot,
            "-drive": f"file={self._folder}/node.img,format=raw,if=virtio,snapshot=on",
            "-nic": f"tap,{link},script=no,downscript=no,model=virtio-net-pci",
        }
        flags = (word for pair in options.items() for word in pair)
        command = "qemu-system-x86_64", "-nographic", "-no-reboot", *flags
        self.process = self._running.enter_context(start(command))

    def wait_until_ready(self, cluster):
        def is_ready():
            time.sleep(1)
            query = '--output=jsonpath={.status.conditions[?(@.type=="Ready")].status}'
            return cluster.kubectl("get", "node", self.name, "--ignore-not-found", query) == "True"

        self.process.wait_for(is_ready, f"{self.name} was ready", timeout=900)

    def kill(self):
        """As a power cut: no connection is closed, and nobody is told."""
        self.process.popen.kill()
        self._running.close()


def lay_network(nodes):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run `make test-nodes`"
    commands = [
        "link set lo up",
        "link add nodes up type bridge",
        f"address add {GATEWAY}/24 dev nodes",
    ]
    for node in nodes:
        commands += [
            f"tuntap add {node.name} mode tap",
            f"link set {node.name} master nodes up",
            f"route add {node.pods} via {node.address}",
        ]
    commands.append(f"route add {SERVICES} via {nodes[0].address}")
    run("ip", "-batch", "-", input="\n".join(commands))
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")


@contextmanager
def cluster_dns(cluster):
    """CoreDNS, which caches as kubeadm's does. Our clients then find names as a Pod would."""
    (config := cluster.folder / "Corefile").write_text(
        f""". {{
            bind {GATEWAY}
            kubernetes cluster.local {{
                kubeconfig {cluster.folder}/kubeconfig
                ttl 30
            }}
            cache 30
        }}"""
    )
    (resolver := cluster.folder / "resolv.conf").write_text(
        f"nameserver {GATEWAY}\nsearch cluster.local\noptions ndots:5\n"
    )
    run("mount", "--bind", resolver, "/etc/resolv.conf")
    with start(["coredns", "-conf", config]):
        yield


@contextmanager
def running(nodes, cluster, folder):
    shutil.copy(Path(__file__).with_name("init.sh"), folder / "node")
    for name in "kubeconfig", "ca.crt":
        shutil.copy(cluster.folder / name, folder / "node/etc")
    run(
        "mke2fs",
        "-qF",
        "-t",
        "ext4",
        "-d",
        folder / "node",
        folder / "node.img",
        "12G",
        timeout=600,
    )
    with ExitStack() as stack:
        for node in nodes:
            node.start()
            stack.callback(node.kill)
        yield
