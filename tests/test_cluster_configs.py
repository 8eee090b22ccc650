"""Offline checks of cluster_configs/. Nothing here starts Ray or needs a cloud's SDK."""

import re
import shlex
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.dashboard.modules.job.job_supervisor import JobSupervisor
from ray.runtime_env import RuntimeEnv
from ray.scripts.scripts import start

from distgnn.config.files import overridden, parse_overrides, read_job
from distgnn.config.validate import validate
from distgnn.progress import Progress

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "cluster_configs"
LAUNCHED = sorted(path.stem for path in FOLDER.glob("*.yaml") if path.stem != "rayjob")
CLAIM, RAY_JOB = yaml.safe_load_all((FOLDER / "rayjob.yaml").read_text())
CLUSTER = RAY_JOB["spec"]["rayClusterSpec"]


def launcher_config(name):
    """As `ray up` sees it, with Ray's defaults filled in."""
    return prepare_config(yaml.safe_load((FOLDER / f"{name}.yaml").read_text()))


def start_options(commands):
    """The options of each `ray start`, as Ray's own parser reads them."""
    tails = [command.split("ray start")[1] for command in commands if "ray start" in command]
    return [start.make_context("start", shlex.split(tail)).params for tail in tails]


def job_of(words):
    """The job that `distgnn COMMAND JOB ...` would run."""
    overrides = parse_overrides(word for word in words[3:] if "=" in word)
    return validate(overridden(read_job(words[2]), overrides), Progress())


def install_needs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    folders = project["tool"]["setuptools"]["package-dir"].values()
    named = [project["project"]["readme"], *project["project"]["license-files"]]
    return {"pyproject.toml", "constraints.txt", *folders, *named}


@pytest.mark.parametrize("name", LAUNCHED)
def test_ray_accepts_the_file_and_it_keeps_the_cluster_private(name):
    config = launcher_config(name)
    validate_config(config)
    [head] = start_options(config["head_start_ray_commands"])
    assert head["head"]
    assert head["dashboard_host"] == "127.0.0.1"
    assert config["auth_mode"] == "token"
    assert "security_group" not in config["provider"]
    joining = [options["address"] for options in start_options(config["worker_start_ray_commands"])]
    assert joining == ([f"$RAY_HEAD_IP:{head['port']}"] if config["max_workers"] else [])


@pytest.mark.parametrize("name", LAUNCHED)
def test_hosts_get_what_installing_needs_and_nothing_else(name):
    config, script = launcher_config(name), "cluster_configs/install.sh"
    needs = install_needs() | {script}
    assert config["file_mounts"] == {f"~/distgnn-source/{path}": path for path in needs}
    for commands in (config["head_setup_commands"], config["worker_setup_commands"]):
        assert any(command.endswith(f"sh ~/distgnn-source/{script}") for command in commands)
        subprocess.run(["bash", "-n"], input="\n".join(commands), text=True, check=True)


@pytest.mark.parametrize("name", ["aws", "gcp"])
def test_only_workers_are_spot_machines_and_only_they_work(name):
    config = launcher_config(name)
    for kind, node in config["available_node_types"].items():
        is_worker = kind != config["head_node_type"]
        assert ("spot" in str(node["node_config"]).lower()) == is_worker
        assert (node["resources"]["CPU"] > 0) == is_worker


def test_the_image_gets_what_installing_needs_and_nothing_else():
    rules = re.findall(r"^[^#\n].*", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert rules[0] == "*"
    assert {rule[1:] for rule in rules if rule.startswith("!")} == install_needs()


def test_the_ray_job_is_private_and_names_the_installed_ray():
    head = CLUSTER["headGroupSpec"]
    assert CLUSTER["authOptions"] == {"mode": "token"}
    assert (head["serviceType"], head["enableIngress"]) == ("ClusterIP", False)
    assert not re.search("hostNetwork|hostPort|headService", str(CLUSTER))
    assert f"ray=={CLUSTER['rayVersion']}" in (ROOT / "constraints.txt").read_text().split()


def test_the_ray_job_has_time_to_save_when_stopped():
    environment = RuntimeEnv(**yaml.safe_load(RAY_JOB["spec"]["runtimeEnvYAML"])).env_vars()
    seconds = int(environment["RAY_JOB_STOP_WAIT_TIME_S"])
    assert seconds > JobSupervisor.DEFAULT_RAY_JOB_STOP_WAIT_TIME_S


def test_the_ray_jobs_entrypoint_is_valid_and_fits_its_pods():
    words = RAY_JOB["spec"]["entrypoint"].split()
    assert words == shlex.split(RAY_JOB["spec"]["entrypoint"])
    job, [workers] = job_of(words), CLUSTER["workerGroupSpecs"]
    assert job.cluster.address == "auto"
    limits = workers["template"]["spec"]["containers"][0]["resources"]["limits"]
    assert limits["nvidia.com/gpu"] == "1"
    assert job.cluster.workers == (workers["minReplicas"], workers["maxReplicas"])
    # KubeRay submits the job only when all of `replicas` are ready.
    assert workers["replicas"] == workers["minReplicas"]
    assert CLUSTER["enableInTreeAutoscaling"]
    assert job.cluster.wait > 0
    assert CLAIM["spec"]["accessModes"] == ["ReadWriteMany"]
    for group in (CLUSTER["headGroupSpec"], workers):
        pod = group["template"]["spec"]
        [volume], [mount] = pod["volumes"], pod["containers"][0]["volumeMounts"]
        assert volume["persistentVolumeClaim"]["claimName"] == CLAIM["metadata"]["name"]
        assert mount["name"] == volume["name"]
        for path in (job.cache_dir, job.run_dir):
            assert Path(path).is_relative_to(mount["mountPath"])


def test_the_readmes_submit_command_is_valid_and_fits_its_cluster():
    text = (FOLDER / "README.md").read_text().replace("\\\n", "").replace("YOUR_BUCKET", "bucket")
    [command] = re.findall(r"^distgnn submit .*", text, re.MULTILINE)
    worker = launcher_config("aws")["available_node_types"]["worker"]
    expected = (worker["min_workers"], worker["max_workers"])
    assert job_of(shlex.split(command)).cluster.workers == expected


@pytest.mark.parametrize("path", sorted(FOLDER.iterdir()), ids=lambda path: path.name)
def test_no_file_holds_a_secret_an_open_address_or_another_host(path):
    text = path.read_text()
    assert not re.search(r"RAY_AUTH_TOKEN|AWS_SECRET|PRIVATE KEY|0\.0\.0\.0|::/0", text)
    assert set(re.findall(r"https?://([\w.-]+)", text)) <= {"127.0.0.1"}
