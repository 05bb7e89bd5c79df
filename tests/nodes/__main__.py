"""`make test-nodes`: builds the images and a node, then runs this folder's tests on them."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.nodes.build import build_bundle, build_images, build_node

PACKAGES = {
    "buildah": "buildah",
    "busybox": "busybox-static",
    "debootstrap": "debootstrap",
    "ip": "iproute2",
    "mke2fs": "e2fsprogs",
    "qemu-system-x86_64": "qemu-system-x86",
}
# The new network has no way out. When the tests end, in whatever way, the kernel ends every process
# that they started, and the network and the mounts go with those.
APART = "unshare", "--net", "--pid", "--mount-proc", "--kill-child"

if os.getuid():
    sys.exit("The nodes' network and their disks need root.")
if missing := [package for program, package in PACKAGES.items() if not shutil.which(program)]:
    sys.exit(f"First run: apt-get install --no-install-recommends {' '.join(missing)}")

signal.signal(signal.SIGTERM, signal.default_int_handler)
with TemporaryDirectory(prefix="nodes-") as folder:
    # PostgreSQL's own user must reach its files below this folder.
    Path(folder).chmod(0o711)
    for step in build_images, build_bundle, build_node:
        print(f"== {step.__name__.replace('_', ' ')}", flush=True)
        step(Path(folder))
    tests = sys.executable, "-m", "pytest", "-v", "-rP", "--durations=0", Path(__file__).parent
    env = os.environ | {"NODES_FOLDER": folder, "TMPDIR": folder}
    sys.exit(subprocess.call([*APART, *tests, *sys.argv[1:]], env=env))
