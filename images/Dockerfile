# One image for CUDA and CPU: torch's wheels bring their own CUDA libraries, and the node brings the driver.
ARG BASE=docker.io/library/python:3.15.1-slim-bookworm
FROM ${BASE}

# GKE mounts the driver under /usr/local/nvidia, and leaves it to the image to look there.
ENV PATH=/opt/noisekit/bin:$PATH \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64:/usr/local/nvidia/lib \
    HOME=/tmp \
    PYTHONUNBUFFERED=1 \
    PIP_NO_CACHE_DIR=1 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

# The large layer, which changes only with the pins.
COPY requirements/run.txt /opt/requirements.txt
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp noisekit \
    && python3 -m venv /opt/noisekit \
    && pip install --quiet --no-deps --requirement /opt/requirements.txt

COPY pyproject.toml README.md /opt/source/
COPY noisekit /opt/source/noisekit
COPY pipelines /opt/source/pipelines
RUN pip install --quiet --no-deps --no-build-isolation /opt/source && rm -rf /opt/source

# Only /tmp is written to, so the root file system can be read-only.
USER 10001:10001
WORKDIR /tmp
ENTRYPOINT ["noisekit"]
