#!/bin/sh
# Write ca.pem, cert.pem and key.pem, valid for a year, to a new folder. Whoever holds them can run code on the cluster.
set -eu
folder=${1:?usage: make-certificates.sh FOLDER}
umask 077
mkdir "$folder"
cd "$folder"
key="-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 365"
openssl req -x509 $key -subj /CN=dfs-authority -addext keyUsage=critical,keyCertSign -keyout ca-key.pem -out ca.pem
openssl req -x509 $key -subj /CN=dfs -addext basicConstraints=CA:FALSE -CA ca.pem -CAkey ca-key.pem \
    -keyout key.pem -out cert.pem
rm ca-key.pem
