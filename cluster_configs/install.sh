#!/bin/sh
# Installs this checkout into ~/distgnn-env, and puts that on the PATH of Ray's launcher.
set -eu
cd "$(dirname "$0")/.."

"${PYTHON:-python3}" -m venv ~/distgnn-env
# Hosts that join later need the same versions.
~/distgnn-env/bin/pip install --constraint constraints.txt .

line='export PATH="$HOME/distgnn-env/bin:$PATH"'
grep -qsxF "$line" ~/.bashrc || printf '\n%s\n' "$line" >> ~/.bashrc
