"""Makes all that the nodes need from the network, since they will have no way out."""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from glyphgate import __version__
from loadtest.benchmark.our_servers import RELEASE, unpack_release
from tests.deploy.images import HOUR, base_files, buildah_with_base, debian
from tests.deploy.programs import ROOT, run
from tests.support.models import export_pair, mixed_rows, topic_rows

REPOSITORY = "localhost/glyphgate"
PREVIOUS = RELEASE.split()[-1]
REVIEWS = [
    "房间很干净，服务也很好。",
    "等了两个小时，饭都凉了",
    "房间不大，位置还可以",
    "今天的饺子很好吃",
    "包装破了，客服也不理人，再也不买了",
    "下午三点在二楼开会",
    "前台很热情，早餐种类也多，下次还会来。" * 30,
]
NODE_PACKAGES = (
    "conntrack",
    "containerd",
    "containernetworking-plugins",
    "iproute2",
    "iptables",
    "kmod",
    "linux-image-cloud-amd64",
    "runc",
)


def build_node(folder):
    """`node` is a node's files, with the images that `build_images` saved."""
    with debian("node", *NODE_PACKAGES) as root:
        run("cp", "--archive", root, node := folder / "node", timeout=HOUR)
    for program in "kubelet", "kube-proxy":
        shutil.copy(shutil.which(program), node / "usr/local/bin")
    shutil.move(folder / "images", node)
    shutil.move(folder / "models", node / "srv")
    # Unpacking takes seconds here, and minutes in the emulator.
    unpack = """
        mount -t proc proc /proc
        containerd --log-level error &
        for image in /images/*; do ctr --namespace k8s.io images import "$image"; done
        kill $! && wait && rm -r /images /run/containerd
    """
    apart = "unshare", "--mount", "--net", "--pid", "--fork"
    run(*apart, "chroot", node, "sh", "-ec", unpack, timeout=HOUR)


def build_images(folder):
    """Today's image and the previous release's, whose tree is `previous`.

    `answers.json` has what each answers to `REVIEWS` outside the emulator.
    """
    (images := folder / "images").mkdir()
    (previous := folder / "previous").mkdir()
    unpack_release(previous)
    answers = {}
    with base_files() as root, buildah_with_base(root) as buildah:
        sleep = '--entrypoint=["/busybox", "sleep", "365d"]'
        buildah.make(pause := "localhost/pause:1", {"/busybox": shutil.which("busybox")}, sleep)
        buildah("push", pause, f"docker-archive:{images}/pause:{pause}")
        for version, tree in (__version__, ROOT), (PREVIOUS, previous):
            buildah.build(image := f"{REPOSITORY}:{version}-cpu", "cpu", tree)
            buildah("push", image, f"docker-archive:{images}/{version}:{image}")
            lines = run(*buildah.runner(image), "glyphgate", "classify", "--json", *REVIEWS)
            answers[version] = list(map(json.loads, lines.splitlines()))
    (folder / "answers.json").write_text(json.dumps(answers))


def build_bundle(folder):
    """`models/topics`, whose encoder knows only food, and whose expert is a whole BERT-base."""
    from glyphgate_export import fit

    rows = [(row.text, row.label) for row in topic_rows(150) + mixed_rows(90)]
    with TemporaryDirectory() as work:
        bert = fit(rows, Path(work, "bert"), pretrained="google-bert/bert-base-chinese").bundle
        (folder / "models").mkdir()
        shutil.move(export_pair(Path(work, "topics"), bert), folder / "models/topics")
