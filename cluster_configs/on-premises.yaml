# Your own hosts, on a private network. The head trains too.
cluster_name: distgnn-on-premises
auth_mode: token

provider:
  type: local
  head_ip: YOUR_HEAD
  worker_ips: [YOUR_FIRST_HOST, YOUR_SECOND_HOST]
auth:
  ssh_user: YOUR_USER
  # Ray copies this key to the head, which starts the other hosts with it. Make one for the purpose.
  ssh_private_key: ~/.ssh/YOUR_KEY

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
    ray start --head --port=6379 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
