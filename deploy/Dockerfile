# Build from the repository's root: docker build -f deploy/Dockerfile -t dfs .
# A client outside the image needs the same version of Python, so choose it with --build-arg BASE=python:3.11-slim.
ARG BASE=python:3.13-slim
FROM ${BASE}

COPY pyproject.toml README.md /src/
COPY dfs /src/dfs
RUN python3 -m venv /opt/dfs && /opt/dfs/bin/pip install --no-cache-dir "/src[hdf5,plink,s3]" && rm -r /src \
    && useradd --create-home --non-unique --uid 1000 dfs
ENV PATH=/opt/dfs/bin:$PATH

# Dask reads this file: every connection needs a certificate from /certs.
COPY deploy/tls.yaml /etc/dask/tls.yaml
# COPY keeps the checkout's mode, and Dask silently skips a file that it cannot read.
RUN chmod 644 /etc/dask/tls.yaml
ENV OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1

USER 1000
WORKDIR /home/dfs
CMD ["dfs", "--help"]
