# Build from the repository's root: docker build -f deploy/Dockerfile -t dfs .
FROM python:3.13-slim

COPY pyproject.toml README.md /src/
COPY dfs /src/dfs
RUN pip install --no-cache-dir "/src[s3]" && rm -r /src && useradd --create-home --uid 1000 dfs

# Dask reads this file: every connection needs a certificate from /certs.
COPY deploy/tls.yaml /etc/dask/tls.yaml
# COPY keeps the checkout's mode, and Dask silently skips a file that it cannot read.
RUN chmod 644 /etc/dask/tls.yaml
ENV OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1

USER 1000
WORKDIR /home/dfs
CMD ["dfs", "--help"]
