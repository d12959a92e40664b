# A cluster on one machine. No port is published, and the image demands TLS. See docs/clusters.md.
name: dfs

x-dfs: &dfs
  image: dfs
  user: "${DFS_USER:?set DFS_USER=$$(id -u):$$(id -g), who owns the certificates and the data}"
  working_dir: /data
  environment:
    HOME: /tmp
    DASK_DFS__TIMEOUT: 60s  # the client may start together with the cluster
    OMP_NUM_THREADS: "1"
    OPENBLAS_NUM_THREADS: "1"
    MKL_NUM_THREADS: "1"
  volumes:
    # Docker would otherwise make a missing folder, empty and owned by root.
    - {type: bind, source: ./certs, target: /certs, read_only: true, bind: {create_host_path: false}}
    - type: bind
      source: "${DFS_FOLDER:?set DFS_FOLDER to the folder with your data}"
      target: /data
      bind: {create_host_path: false}

services:
  scheduler:
    <<: *dfs
    build: {context: .., dockerfile: deploy/Dockerfile, args: {BASE: "${DFS_BASE:-python:3.13-slim}"}}
    command: [dask, scheduler, --protocol, tls, --port, "8786", --dashboard-address, "127.0.0.1:8787"]

  worker:
    <<: *dfs
    command: [dask, worker, "tls://scheduler:8786", --nthreads, "1", --memory-limit, 2GB,
              --dashboard-address, "127.0.0.1:0"]
    depends_on: [scheduler]
    restart: on-failure
    deploy:
      replicas: 2

  client:
    <<: *dfs
    entrypoint: [dfs]
    depends_on: [worker]
    profiles: [client]
