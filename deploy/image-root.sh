#!/bin/sh
# Lays out all the files of the image. Usage: image-root.sh BINARIES_FOLDER ROOT
set -eu

install -D -m 755 "$1/keystone-webhook" "$2/bin/keystone-webhook"
ln -s keystone-webhook "$2/bin/k8s-keystone-auth"
install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$2/etc/ssl/certs/ca-certificates.crt"
install -m 644 "$(dirname "$0")/../LICENSE" "$2/LICENSE"
