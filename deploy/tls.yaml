# Dask configuration: refuse every connection that lacks a certificate signed by this cluster's authority.
distributed:
  comm:
    require-encryption: true
    default-scheme: tls
    tls:
      ca-file: /certs/ca.pem
      scheduler: {cert: /certs/cert.pem, key: /certs/key.pem}
      worker: {cert: /certs/cert.pem, key: /certs/key.pem}
      client: {cert: /certs/cert.pem, key: /certs/key.pem}
