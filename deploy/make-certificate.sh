#!/bin/sh
# Makes the folder that --tls takes. Whoever holds its key can run code on the cluster.
set -eu
folder=${1:?usage: make-certificate.sh FOLDER}
umask 077
mkdir "$folder"
openssl req -x509 -newkey rsa:3072 -nodes -days 365 -subj /CN=labelweave \
  -keyout "$folder/key.pem" -out "$folder/cert.pem"
cp "$folder/cert.pem" "$folder/ca.pem"
