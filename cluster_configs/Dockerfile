# From the root of the checkout: docker build -f cluster_configs/Dockerfile -t distgnn .
FROM python:3.11-slim

# Triton compiles its launchers with gcc, and KubeRay probes pods with wget.
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev wget \
    && rm -rf /var/lib/apt/lists/*

COPY . /opt/distgnn-source
RUN pip install --no-cache-dir --constraint /opt/distgnn-source/constraints.txt /opt/distgnn-source

# torch brings the CUDA libraries. The host lends its driver, which GKE mounts at this path.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib64

RUN useradd --create-home --uid 1000 distgnn
USER 1000
WORKDIR /home/distgnn
CMD ["distgnn", "--help"]
