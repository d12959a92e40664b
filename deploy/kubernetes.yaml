# A cluster for the Dask Kubernetes operator. It needs the secret `dfs-certs`, and the image pushed where the
# nodes can pull it. See docs/clusters.md.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: dfs
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      # With `unprivileged` below, this is what a namespace of the `restricted` Pod Security level demands.
      securityContext: &security {runAsNonRoot: true, fsGroup: 1000, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: scheduler
          image: &image dfs:0.2.4
          args: [dask, scheduler, --protocol, tls, --port, "8786", --dashboard-address, ":8787"]
          securityContext: &unprivileged {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          env:
            # The operator has no certificate, so it scales the cluster and retires workers through this HTTP API.
            - name: DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES
              value: '["distributed.http.health", "distributed.http.scheduler.api", "distributed.http.scheduler.info",
                       "distributed.http.scheduler.prometheus", "distributed.http.statics"]'
          resources:  # a pod that requests nothing is the first to be evicted
            requests: {cpu: 500m, memory: 2G}
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
          volumeMounts:
            - &certs-mount {name: certs, mountPath: /certs, readOnly: true}
      volumes:
        - &certs {name: certs, secret: {secretName: dfs-certs, defaultMode: 0440}}
    service:
      type: ClusterIP
      selector: {dask.org/cluster-name: dfs, dask.org/component: scheduler}
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
  worker:
    replicas: 4
    spec:
      automountServiceAccountToken: false
      securityContext: *security
      containers:
        - name: worker
          image: *image
          args: [dask, worker, $(DASK_SCHEDULER_ADDRESS), --name, $(DASK_WORKER_NAME), --nthreads, "1",
                 --memory-limit, 2GB, --local-directory, /scratch, --dashboard-address, "127.0.0.1:0"]
          securityContext: *unprivileged
          env:
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://dfs-scheduler:8786"}  # the operator's own is tcp://
            - {name: OMP_NUM_THREADS, value: "1"}
            - {name: OPENBLAS_NUM_THREADS, value: "1"}
            - {name: MKL_NUM_THREADS, value: "1"}
          resources:
            # Between them, the workers need disk for a seventh of a store, or for twice an array that is rechunked.
            requests: {cpu: "1", memory: 2200M, ephemeral-storage: 10G}
            limits: {memory: 2200M}
          volumeMounts: [*certs-mount, {name: scratch, mountPath: /scratch}]
      volumes: [*certs, {name: scratch, emptyDir: {}}]
---
# That API and the status pages are plain HTTP, so beyond this cluster only the operator may reach their port.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dfs
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: dfs}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: dfs}
    - ports:
        - {port: 8786, protocol: TCP}
    - from:
        - namespaceSelector: {}
          podSelector:
            matchLabels: {app.kubernetes.io/name: dask-kubernetes-operator}
      ports:
        - {port: 8787, protocol: TCP}
