# One machine with several GPUs, reached over SSH. Ray listens on its loopback only.
cluster_name: distgnn-one-machine
auth_mode: token

provider:
  type: local
  head_ip: YOUR_MACHINE
  worker_ips: []
auth:
  ssh_user: YOUR_USER

# Relative to where `ray up` runs: the root of the checkout.
file_mounts:
  ~/distgnn-source/distgnn: distgnn
  ~/distgnn-source/jobs: jobs
  ~/distgnn-source/pyproject.toml: pyproject.toml
  ~/distgnn-source/constraints.txt: constraints.txt
  ~/distgnn-source/README.md: README.md
  ~/distgnn-source/LICENSE: LICENSE
  ~/distgnn-source/cluster_configs/install.sh: cluster_configs/install.sh
rsync_exclude: ["**/__pycache__"]

setup_commands:
  - PYTHON=python3.11 sh ~/distgnn-source/cluster_configs/install.sh

head_start_ray_commands:
  - ray stop
  - >-
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 GLOO_SOCKET_IFNAME=lo NCCL_SOCKET_IFNAME=lo
    ray start --head --port=6379 --node-ip-address=127.0.0.1 --dashboard-host=127.0.0.1
    --disable-usage-stats
worker_start_ray_commands: []
