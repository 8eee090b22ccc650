# An on-demand head, and two to four spot workers with one GPU each. They share a Filestore volume.
cluster_name: distgnn-gcp
auth_mode: token
max_workers: 4
idle_timeout_minutes: 10

provider:
  type: gcp
  project_id: YOUR_PROJECT
  region: us-central1
  availability_zone: us-central1-a
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      machineType: n2-standard-4
      disks: &disks
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams:
            diskSizeGb: 200
            # Ubuntu 24.04 with NVIDIA's driver, such as a Deep Learning VM image.
            sourceImage: projects/deeplearning-platform-release/global/images/family/YOUR_FAMILY
      # Left out, Ray takes the region's first subnet, whatever its network lets in.
      networkInterfaces: &network
        - subnetwork: regions/us-central1/subnetworks/default
          accessConfigs: [{name: External NAT, type: ONE_TO_ONE_NAT}]
  worker:
    min_workers: 2
    max_workers: 4
    resources: {CPU: 8, GPU: 1}
    node_config:
      machineType: g2-standard-8
      scheduling:
        provisioningModel: SPOT
        instanceTerminationAction: DELETE
        onHostMaintenance: TERMINATE
        automaticRestart: false
      disks: *disks
      networkInterfaces: *network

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
  - sudo apt-get -o DPkg::Lock::Timeout=600 update
  - sudo apt-get -o DPkg::Lock::Timeout=600 install -y gcc python3-dev python3-venv nfs-common
  - sudo mkdir -p /shared
  - mountpoint -q /shared || sudo mount -t nfs YOUR_FILESTORE_IP:/YOUR_SHARE /shared
  - sudo install -d -o ubuntu /shared/distgnn
  - sh ~/distgnn-source/cluster_configs/install.sh
head_setup_commands:
  - ~/distgnn-env/bin/pip install cryptography google-api-python-client

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --num-cpus=0 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
