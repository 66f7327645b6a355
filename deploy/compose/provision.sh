#!/bin/sh
# Usage: provision.sh PASSWORD_FILE OWNER, in a folder that holds one volume for each party.
# Keys are made once. The settings and the password are written anew at every start.
set -eu
umask 077
templates=$(dirname "$0")
edges="edge-1 edge-2 edge-3"

# A kit's certificate is for the federation alone. These are for the analysts' links.
certify() {
    [ -s "$1/server.pem" ] || openssl req -x509 -days 730 -subj "/CN=$2" \
        -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc \
        -addext "subjectAltName=DNS:$2" -addext basicConstraints=critical,CA:FALSE \
        -keyout "$1/server.key" -out "$1/server.pem"
}

cellward analyst analyst --analysts dashboard/analysts.json --password-file "$1"
certify dashboard localhost

[ -d authority/kits ] || cellward provision new authority/kits \
    --edges "$(echo $edges | tr ' ' ,)" \
    --aggregator aggregator:8470 --trustees relay-1:8471,relay-2:8471,relay-3:8471 >/dev/null

for party in aggregator trustee-1 trustee-2 trustee-3 $edges; do
    if [ -d "authority/kits/$party" ]; then
        cp -R "authority/kits/$party/." "$party"
        rm -r "authority/kits/$party"
    fi
    role=${party%-*}
    sed "s/@NAME@/$party/" "$templates/$role.toml" >"$party/$role.toml"
done

for edge in $edges; do
    certify "$edge" "$edge"
    [ -s "$edge/api.token" ] || openssl rand -hex 32 >"$edge/api.token"
    cp "$edge/api.token" "dashboard/$edge.token"
    cp "$edge/server.pem" "dashboard/$edge.pem"
done

chown -R "$2" aggregator dashboard edge-* trustee-*
