# An on-demand head, and two to four spot workers with one GPU each. They share S3.
cluster_name: distgnn-aws
auth_mode: token
max_workers: 4
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      # Ubuntu 24.04 with NVIDIA's driver, in your region. Ray's default image is too old.
      ImageId: &image YOUR_AMI
      # May use the bucket, manage EC2 instances, and pass the workers' role (iam:PassRole).
      IamInstanceProfile: {Name: YOUR_HEAD_PROFILE}
      BlockDeviceMappings: &disks
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3}
  worker:
    min_workers: 2
    max_workers: 4
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g6.2xlarge
      InstanceMarketOptions: {MarketType: spot}
      ImageId: *image
      # May use the bucket. Ray gives workers no role by itself.
      IamInstanceProfile: {Name: YOUR_WORKER_PROFILE}
      BlockDeviceMappings: *disks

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
  - sudo apt-get -o DPkg::Lock::Timeout=600 install -y gcc python3-dev python3-venv
  - sh ~/distgnn-source/cluster_configs/install.sh
head_setup_commands:
  - ~/distgnn-env/bin/pip install boto3

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --num-cpus=0 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
