#!/bin/sh
# Write ca.pem, cert.pem and key.pem, valid for a year, to a new folder. Whoever holds them can run code on the cluster.
set -eu
folder=${1:?usage: make-certificates.sh FOLDER}
umask 077
mkdir "$folder"
trap 'rm -rf "$folder"' EXIT  # a failure must not leave the authority's key
trap 'exit 1' HUP INT TERM
(
    cd "$folder"
    # A configuration of our own, since each version of OpenSSL adds other extensions by default.
    cat >openssl.cnf <<END
[req]
distinguished_name = name
[name]
[authority]
basicConstraints = critical, CA:TRUE
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[member]
basicConstraints = CA:FALSE
authorityKeyIdentifier = keyid
END
    request="req -config openssl.cnf -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    openssl $request -x509 -days 365 -extensions authority -subj /CN=dfs-authority -keyout ca-key.pem -out ca.pem
    openssl $request -subj /CN=dfs -keyout key.pem -out request.pem
    openssl x509 -req -in request.pem -days 365 -extfile openssl.cnf -extensions member -set_serial 2 \
        -CA ca.pem -CAkey ca-key.pem -out cert.pem
    rm ca-key.pem request.pem openssl.cnf
)
trap - EXIT
