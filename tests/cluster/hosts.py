"""Hosts on a private network. Each has its own addresses, processes, name and disk."""

import ctypes
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

_NAMESPACES = ["--net", "--mount", "--uts", "--pid"]
DISK = "/mnt"
"""Where each host sees its own disk."""


def wait_for(condition, seconds, every=0.1):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {condition}"
        time.sleep(every)
    return found


def can_make_hosts():
    trial = ["unshare", *_NAMESPACES, "--fork", "ip", "link", "add", "name", "x", "type", "veth"]
    with suppress(OSError):
        return subprocess.run(trial, capture_output=True).returncode == 0
    return False


class Host:
    def __init__(self, name, address, disk, environment):
        self.name, self.address, self.disk = name, address, disk
        for folder in ("home", "tmp"):
            (disk / folder).mkdir(parents=True)
        # Without this file, a Ray head asks cloud metadata addresses where it runs.
        (disk / "home/ray_bootstrap_config.yaml").write_text("{}\n")
        self._environment = environment | {"HOME": f"{DISK}/home", "TMPDIR": f"{DISK}/tmp"}
        # The first process adopts orphans, and ends with its input: so no host outlives the tests.
        script = f'mount --bind "$1" {DISK} && hostname "$2" && ip link set lo up && echo && read _'
        init = ["bash", "-c", script, "init", disk, name]
        self._outer = subprocess.Popen(
            ["unshare", *_NAMESPACES, "--kill-child", "--mount-proc", *init],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        assert self._outer.stdout.readline(), self._outer.stderr.read()
        self.init = psutil.Process(self._outer.pid).children()[0]
        self._space = self._namespace(self.init)
        self._started = []

    def start(self, *command, environment=None, **options):
        entering = ["nsenter", f"--target={self.init.pid}", *_NAMESPACES, f"--wdns={DISK}/home"]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        given = self._environment | (environment or {})
        process = subprocess.Popen([*entering, *map(str, command)], env=given, **options)
        self._started.append(process)
        return process

    def run(self, *command, seconds=600, **options):
        process = self.start(*command, **options)
        output, errors = process.communicate(timeout=seconds)
        return subprocess.CompletedProcess(command, process.returncode, output, errors)

    def must(self, *command):
        done = self.run(*command)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def distgnn(self, *arguments, **options):
        return self.run(sys.executable, "-m", "distgnn", *arguments, **options)

    def serve(self, name, *command):
        with (self.disk / f"{name}.log").open("w") as log:
            return self.start(*command, stdout=log, stderr=log)

    def call(self, function, *arguments):
        """In a thread of this process that has the host's network."""

        def there():
            with Path(f"/proc/{self.init.pid}/ns/net").open() as network:
                assert ctypes.CDLL(None).setns(network.fileno(), 0) == 0
            return function(*arguments)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(there).result()

    def processes(self, *words):
        """Those whose command line has any of the words."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if self._namespace(process) == self._space:
                    line = " ".join(process.cmdline())
                    found += [process] * any(word in line for word in words)
        return found

    @staticmethod
    def _namespace(process):
        return Path(f"/proc/{process.pid}/ns/pid").readlink()

    @property
    def alive(self):
        return self._outer.poll() is None

    def kill(self):
        """SIGKILL for every process on it. Its peers hear nothing, as after a power cut."""
        if self.alive:
            self.run("ip", "link", "set", "eth0", "down")
            self.init.kill()
            for process in [*self._started, self._outer]:
                with suppress(ValueError):
                    process.communicate()


class Network:
    def __init__(self, folder, environment):
        self._folder, self.hosts = folder, []
        self.environment = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        self.environment |= environment
        self._switch = Host("switch", None, folder / "switch", self.environment)
        self._switch.must("ip", "link", "add", "name", "hub", "up", "type", "bridge")

    def add(self, name):
        number = len(self.hosts) + 1
        name = f"{name}-{number}"
        host = Host(name, f"10.77.0.{number}", self._folder / name, self.environment)
        self.hosts.append(host)
        cable = ["name", f"port{number}", "netns", self._switch.init.pid, "type", "veth"]
        cable += ["peer", "name", "eth0", "netns", host.init.pid]
        subprocess.run(["ip", "link", "add", *map(str, cable)], check=True)
        self._switch.must("ip", "link", "set", f"port{number}", "master", "hub", "up")
        host.must("ip", "address", "add", f"{host.address}/24", "dev", "eth0")
        host.must("ip", "link", "set", "eth0", "up")
        return host

    def close(self):
        for host in [*self.hosts, self._switch]:
            host.kill()
