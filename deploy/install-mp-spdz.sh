#!/bin/sh
# Usage: install-mp-spdz.sh URL_OR_FILE SHA256 FOLDER
# Puts one party and the compiler of MP-SPDZ's binary release into FOLDER.
# Nothing is unpacked unless the archive has that digest.
set -eu
source=$1 digest=$2 target=$3

fail() {
    echo "$1" >&2
    exit 1
}

[ -n "$digest" ] || fail "Set the build argument MPSPDZ_SHA256 to the SHA-256 of $source."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
archive=$scratch/release.tar.xz
case $source in
    *://*) python3 -c 'import sys, urllib.request as web; web.urlretrieve(*sys.argv[1:])' "$source" "$archive" ;;
    *) cp "$source" "$archive" ;;
esac
echo "$digest  $archive" | sha256sum --check --strict --status ||
    fail "$source does not have the SHA-256 $digest: check MPSPDZ_SHA256, or get the archive again."

python3 -m tarfile --extract "$archive" "$scratch"
mkdir "$target"
cd "$scratch/mp-spdz-0.4.2"
cp -r compile.py Compiler License.txt bin/*-license.txt bin/Linux-amd64/replicated-ring-party.x "$target"
chmod -R a+rX "$target"
