#!/bin/bash
# A node's first process. The kernel's command line sets NUMBER, ADDRESS, GATEWAY and PODS.
set -eu
export PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

mount --make-rshared /
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mkdir -p /dev/shm /etc/cni/net.d
mount -t tmpfs tmpfs /dev/shm
modprobe --all br_netfilter nf_conntrack overlay virtio_net

hostname "node$NUMBER"
echo "127.0.0.1 localhost" > /etc/hosts
truncate --size 0 /etc/resolv.conf
ip -batch - <<END
link set lo up
link set eth0 up
address add $ADDRESS/24 dev eth0
route add default via $GATEWAY
END
echo 1 > /proc/sys/net/ipv4/ip_forward

cat > /etc/cni/net.d/pods.conf <<END
{"cniVersion": "1.0.0", "name": "pods", "type": "bridge", "isDefaultGateway": true,
 "ipam": {"type": "host-local", "subnet": "$PODS"}}
END
cat > /etc/containerd/config.toml <<END
version = 2
plugins."io.containerd.grpc.v1.cri" = {sandbox_image = "localhost/pause:1", cni = {bin_dir = "/usr/lib/cni"}}
END
# There is no registry, so an image that the kubelet removed would be gone for good.
cat > /etc/kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
imageGCHighThresholdPercent: 100
clusterDomain: cluster.local
clusterDNS: [$GATEWAY]
authorization: {mode: AlwaysAllow}
authentication: {webhook: {enabled: false}, anonymous: {enabled: true}}
END

containerd --log-level warn &
ctr --connect-timeout 5m version
kube-proxy --kubeconfig /etc/kubeconfig --masquerade-all &
kubelet --kubeconfig /etc/kubeconfig --config /etc/kubelet.yaml --node-ip "$ADDRESS" &
wait
